// Seeded random kernels and copies on the lanes of two GPUs, while engines are held at random, against a model.
//
//   streams [SEEDS [profiling]]
#include "example.hpp"
#include "executor.hpp"

#include <random>

namespace {

using cze::detail::pageable_memory;
using cze::detail::pinned_memory;
using std::chrono::steady_clock;

constexpr uint32_t devices = 2;
constexpr size_t lanes = 3;
constexpr size_t rows = 16;
constexpr size_t columns = 256;
constexpr size_t cells = rows * columns;
constexpr int steps = 120;
/// What is free to overtake held work has this long to do so.
constexpr std::chrono::milliseconds time_to_overtake(15);

/// Memory, with what it should hold once the work so far has ended.
struct area {
	cze::detail::memory_place place;
	uint32_t* start;
	std::vector<uint32_t> model;
	std::shared_ptr<executor::issued> writer;
	std::vector<std::shared_ptr<executor::issued>> readers;

	[[nodiscard]] bool is_on_host() const { return place >= devices; }
};

cze_copy request_for(const uint32_t* const source, uint32_t* const dest, const std::vector<cze_box>& boxes) {
	const auto layout = cze::strided(cze::box_at({0, 0, 0}, {1, rows, columns}));
	return cze::request(source, layout, dest, layout, boxes, sizeof(uint32_t));
}

class episode {
  public:
	episode(executor& executor, const uint32_t seed) : m_executor(executor), m_random(seed) {
		for(const auto place : {0U, 0U, 0U, 1U, 1U, 1U, pinned_memory, pinned_memory, pageable_memory}) {
			auto* const start = place == pageable_memory ? m_pageable.data() : executor.allocate(place, cells);
			m_areas.push_back({place, start, std::vector<uint32_t>(cells), nullptr, {}});
		}
		auto& first = m_areas.back();
		std::generate(first.model.begin(), first.model.end(), std::ref(m_random));
		std::copy(first.model.begin(), first.model.end(), first.start);
		for(auto& other : m_areas) {
			if(!other.is_on_host()) { copy(first, other, {whole}); }
		}
		copy(m_areas[0], m_areas[6], {whole});
		copy(m_areas[0], m_areas[7], {whole});
	}

	/// The number of areas that came out wrong.
	int play() {
		for(int step = 0; step < steps; ++step) {
			if(below(6) == 0) hold_an_engine();
			// Most work goes on from the last, so that it follows that on its lane.
			auto& source = below(4) == 0 ? pick([](const area&) { return true; }) : *m_last_written;
			if(!source.is_on_host() && below(2) == 0) {
				launch(
				    source, pick([&](const area& other) { return &other != &source && other.place == source.place; }));
			} else {
				copy(source, pick([&](const area& other) {
					return &other != &source && !(other.is_on_host() && source.is_on_host());
				}),
				    boxes());
			}
		}
		wait_until([&] { return m_executor.poll(); });
		return static_cast<int>(
		    std::count_if(m_areas.begin(), m_areas.end(), [&](const area& one) { return read(one) != one.model; }));
	}

  private:
	static constexpr cze_box whole{{0, 0, 0}, {1, rows, columns}};

	executor& m_executor;
	std::mt19937 m_random;
	std::vector<uint32_t> m_pageable = std::vector<uint32_t>(cells);
	std::vector<area> m_areas;
	area* m_last_written = nullptr;
	bool m_is_holding = false;

	size_t below(const size_t limit) { return m_random() % limit; }

	template <typename Fits>
	area& pick(const Fits& fits) {
		for(;;) {
			if(auto& one = m_areas[below(m_areas.size())]; fits(one)) return one;
		}
	}

	/// One run, wide rows, a column, or two boxes.
	std::vector<cze_box> boxes() {
		const auto row = below(rows / 2);
		switch(below(4)) {
		case 0: return {cze::box_at({0, row, 0}, {1, rows / 2, columns})};
		case 1: return {cze::box_at({0, 0, 4}, {1, rows, columns - 8})};
		case 2: return {cze::box_at({0, 0, below(columns)}, {1, rows, 1})};
		default: return {cze::box_at({0, row, 0}, {1, 2, 100}), cze::box_at({0, 0, 128}, {1, rows, 64})};
		}
	}

	void hold_an_engine() {
		const auto device = std::to_string(below(devices));
		const bool is_compute = below(2) == 0;
		tell_stand_in(("hold " + device + (is_compute ? " compute" : " copy")).c_str(),
		    ((is_compute ? "busy=" : "copies-busy=") + device).c_str());
		m_is_holding = true;
	}

	template <typename Condition>
	void wait_until(const Condition& holds) {
		for(const auto start = steady_clock::now(); !holds(); m_executor.poll()) {
			if(m_is_holding && steady_clock::now() - start > time_to_overtake) {
				release_devices();
				m_is_holding = false;
			}
		}
	}

	/// Like Celerity, it issues work once all that this depends on is complete or on the same lane.
	template <typename Issue>
	void issue(area& source, area& dest, const Issue& issue_on) {
		auto earlier = dest.readers;
		earlier.insert(earlier.end(), {dest.writer, source.writer});
		const auto is_pending = [](const auto& work) { return work != nullptr && !work->is_complete; };
		const auto can_run_on = [&](const uint32_t device) { return source.place == device || dest.place == device; };
		executor::lane_id lane{
		    dest.is_on_host() || (!source.is_on_host() && below(2) == 0) ? source.place : dest.place, below(lanes)};
		if(is_pending(source.writer) && can_run_on(source.writer->lane.first) && below(8) != 0) {
			lane = source.writer->lane;
		}
		wait_until([&] {
			return std::none_of(earlier.begin(), earlier.end(),
			    [&](const auto& work) { return is_pending(work) && work->lane != lane; });
		});
		dest.writer = source.readers.emplace_back(issue_on(lane));
		dest.readers.clear();
		m_last_written = &dest;
	}

	void launch(area& source, area& dest) {
		const auto mix = [salt = static_cast<uint32_t>(m_random())](
		                     const uint32_t from, const uint32_t to) { return from * 3 + to * 5 + salt; };
		std::transform(source.model.begin(), source.model.end(), dest.model.begin(), dest.model.begin(), mix);
		issue(source, dest, [&](const executor::lane_id lane) {
			return m_executor.launch(lane, [mix, from = source.start, to = dest.start](sycl::handler& handler) {
				handler.parallel_for(cells, [=](const sycl::id<1> cell) { to[cell] = mix(from[cell], to[cell]); });
			});
		});
	}

	void copy(area& source, area& dest, const std::vector<cze_box>& boxes) {
		for(const auto& box : boxes) {
			for(size_t row = box.min[1]; row < box.max[1]; ++row) {
				std::copy_n(&source.model[row * columns + box.min[2]], box.max[2] - box.min[2],
				    &dest.model[row * columns + box.min[2]]);
			}
		}
		issue(source, dest, [&](const executor::lane_id lane) {
			return m_executor.copy(lane, request_for(source.start, dest.start, boxes));
		});
	}

	std::vector<uint32_t> read(const area& one) {
		std::vector<uint32_t> values(cells);
		release_devices();
		if(one.is_on_host()) { return {one.start, one.start + cells}; }
		m_executor.copy({one.place, 0}, request_for(one.start, values.data(), {whole}));
		m_executor.finish();
		return values;
	}
};

/// Its call blocks for as long as the copy engine is held, which must not keep the device's thread from other lanes.
void a_long_upload_holds_up_only_its_own_lane(executor& executor) {
	constexpr size_t long_cells = size_t{3} << 20;
	const std::vector<uint32_t> sevens(long_cells, 7);
	auto* const on_device = executor.allocate(0, long_cells);
	auto* const seen = executor.allocate(0, 2);
	const auto note = [=](const size_t index) {
		return [=](sycl::handler& handler) { handler.single_task([=] { seen[index] = on_device[long_cells - 1]; }); };
	};
	const auto linear = [](const void* source, void* dest, const std::vector<cze_box>& run) {
		return cze::request(source, cze::linearized(), dest, cze::linearized(), run, sizeof(uint32_t));
	};
	// A kernel's first launch uploads its code.
	executor.launch({0, 1}, note(1));
	executor.finish();
	tell_stand_in("hold 0 copy", "copies-busy=0");
	executor.copy({0, 0}, linear(sevens.data(), on_device, {cze::box_at({0, 0, 0}, {1, 1, long_cells})}));
	const auto behind = executor.launch({0, 0}, note(0));
	for(const auto beside = executor.launch({0, 1}, note(1)); !beside->is_complete;) {
		executor.poll();
	}
	CHECK(!behind->is_complete);
	release_devices();
	executor.finish();
	uint32_t result = 0;
	executor.copy({0, 0}, linear(seen, &result, {cze::box_at({0, 0, 0}, {1, 1, 1})}));
	// Without peers, this one is long too.
	auto* const on_other = executor.allocate(1, long_cells);
	std::vector<uint32_t> back(long_cells);
	executor.copy({1, 0}, linear(on_device, on_other, {cze::box_at({0, 0, 0}, {1, 1, long_cells})}));
	executor.copy({1, 0}, linear(on_other, back.data(), {cze::box_at({0, 0, 0}, {1, 1, long_cells})}));
	executor.finish();
	CHECK(result == 7 && back == sevens);
}

/// Each lane that has made a copy has a pool of events.
void copies_that_follow_each_other_share_a_side_lane(executor& executor) {
	const std::vector row{cze::box_at({0, 0, 0}, {1, 1, columns})};
	const auto request = request_for(executor.allocate(0, cells), executor.allocate(1, cells), row);
	const auto events_after_copy_on = [&](const size_t lane) {
		executor.copy({0, lane}, request);
		executor.finish();
		return executor.backend().counters().peak_events;
	};
	const auto events = events_after_copy_on(lanes);
	CHECK(events_after_copy_on(lanes + 1) == events && events_after_copy_on(lanes + 2) == events);
}

} // namespace

int main(const int argc, char** const argv) try {
	executor executor(example::best_devices(devices), argc > 2);
	int wrong = 0;
	for(uint32_t seed = 0; seed < example::number(argc, argv, 1, 3, 1); ++seed) {
		const int areas = episode(executor, seed).play();
		printf("seed %u: %d areas are wrong\n", seed, areas);
		wrong += areas;
	}
	CHECK(wrong == 0);
	a_long_upload_holds_up_only_its_own_lane(executor);
	if(!executor.backend().are_peers(0, 1)) { copies_that_follow_each_other_share_a_side_lane(executor); }
} catch(const std::exception& error) { check_that(false, error.what(), __FILE__, __LINE__); }
