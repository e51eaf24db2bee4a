// The queue through which the Celerity adapter feeds a submission thread.
#include "../../celerity/sycl_level_zero_jobs.h"
#include "../c/check.h"

#include <thread>
#include <vector>

namespace {

using celerity::detail::level_zero_backend_detail::job_queue;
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
	a_job_that_comes_while_the_server_lingers_needs_no_call();
	no_job_is_lost_or_overtaken();
}
