// The queue through which the Celerity adapter feeds a submission thread.
#include "../c/check.h"

#include <celerity_ze_detail/job_queue.hpp>

#include <thread>
#include <vector>

namespace {

using cze::detail::back_off;
using cze::detail::job_queue;
using std::chrono::microseconds;

void one_call_runs_a_burst_and_stops_at_a_job_with_its_own_call() {
	job_queue jobs(microseconds(0));
	std::vector<int> ran;
	const auto push = [&](const int number, const bool needs_own_call) {
		return jobs.push([&ran, number] { ran.push_back(number); }, needs_own_call);
	};
	CHECK(push(0, false) && !push(1, false) && push(2, true));
	jobs.serve();
	CHECK((ran == std::vector{0, 1}) && !push(3, false));
	jobs.serve();
	CHECK((ran == std::vector{0, 1, 2, 3}) && push(4, false));
}

void an_endless_burst_lets_the_thread_do_other_work() {
	job_queue jobs(microseconds(0));
	uint64_t ran = 0;
	uint64_t calls = 0;
	for(uint64_t number = 0; number < 3 * job_queue::longest_burst; ++number) {
		if(jobs.push([&ran] { ++ran; }, false)) { ++calls; }
	}
	CHECK(calls == 3);
	jobs.serve();
	CHECK(ran == job_queue::longest_burst);
}

void polls_in_vain_become_rare() {
	back_off policy;
	int polls = 0;
	for(int job = 0; job < 1000; ++job) {
		if(policy.should_poll()) { ++polls; }
		policy.note(false);
	}
	CHECK(polls < 100);
}

/// Only after a step's first job would a poll find another.
void polling_resumes_wherever_in_a_step_it_was_given_up() {
	for(int jobs_in_step = 2; jobs_in_step <= 16; ++jobs_in_step) {
		for(int lone_jobs = 100; lone_jobs < 100 + jobs_in_step; ++lone_jobs) {
			back_off policy;
			for(int job = 0; job < lone_jobs; ++job) {
				policy.note(false);
			}
			bool has_found = false;
			for(int job = 0; job < 20 * jobs_in_step && !has_found; ++job) {
				has_found = policy.should_poll() && job % jobs_in_step == 0;
				policy.note(has_found);
			}
			CHECK(has_found && policy.should_poll());
		}
	}
}

void a_job_that_comes_while_the_server_lingers_needs_no_call() {
	job_queue jobs(std::chrono::hours(1));
	std::atomic<int> ran = 0;
	CHECK(jobs.push([&] { ++ran; }, false));
	std::thread server([&] { jobs.serve(); });
	while(ran == 0) {}
	std::this_thread::sleep_for(std::chrono::milliseconds(10));
	CHECK(!jobs.push([&] { ++ran; }, false));
	// That ends the call.
	CHECK(jobs.push([&] { ++ran; }, true));
	server.join();
	CHECK(ran == 2);
}

/// The pauses are about as long as the server lingers, so that jobs come just as it gives up.
void no_job_is_lost_or_overtaken() {
	constexpr int total = 20000;
	job_queue jobs(microseconds(2));
	std::atomic<int> calls = 0;
	std::atomic<bool> is_last_call = false;
	int ran = 0;
	std::thread server([&] {
		for(int served = 0; !is_last_call || served < calls; std::this_thread::yield()) {
			for(; served < calls; ++served) {
				jobs.serve();
			}
		}
	});
	for(int number = 0; number < total; ++number) {
		if(jobs.push([&ran, number] { CHECK(ran++ == number); }, number % 97 == 0)) { ++calls; }
		const auto resume = std::chrono::steady_clock::now() + microseconds(number % 5);
		while(std::chrono::steady_clock::now() < resume) {}
	}
	is_last_call = true;
	server.join();
	CHECK(ran == total);
}

} // namespace

int main() {
	one_call_runs_a_burst_and_stops_at_a_job_with_its_own_call();
	an_endless_burst_lets_the_thread_do_other_work();
	polls_in_vain_become_rare();
	polling_resumes_wherever_in_a_step_it_was_given_up();
	a_job_that_comes_while_the_server_lingers_needs_no_call();
	no_job_is_lost_or_overtaken();
}
