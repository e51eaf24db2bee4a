// Seeded random Celerity programs, checked against a model on the host. Those with an odd seed start from host data.
//
//   random_programs FIRST_SEED COUNT
#include "example.hpp"

#include <celerity.h>

#include <array>
#include <numeric>
#include <optional>
#include <random>

namespace {

constexpr int steps = 60;

/// Its size decides which alignments the copies meet.
template <size_t Size>
struct cell {
	std::array<uint8_t, Size> bytes;

	bool operator==(const cell&) const = default;

	[[nodiscard]] cell mixed_with(const cell& other, const uint8_t salt) const {
		cell result{};
		for(size_t index = 0; index < Size; ++index) {
			result.bytes[index] = static_cast<uint8_t>(bytes[index] * 3 + other.bytes[index] * 7 + salt);
		}
		return result;
	}
};

template <int Dims, typename Visit>
void for_each_index(const celerity::subrange<Dims>& area, const Visit& visit) {
	for(size_t number = 0; number < area.range.size(); ++number) {
		auto index = area.offset;
		for(size_t rest = number, d = Dims; d-- > 0; rest /= area.range[d]) {
			index[d] += rest % area.range[d];
		}
		visit(index);
	}
}

/// Which two cells of its source a task reads for each cell that it writes: the axes may be swapped, and the second
/// lies a halo further on.
template <int Dims>
struct gather {
	std::array<int, Dims> axes;
	celerity::id<Dims> source_corner;
	celerity::id<Dims> halo;
	celerity::subrange<Dims> written;
	/// Along these axes, each chunk asks for the whole source.
	std::array<bool, Dims> reads_all;
	celerity::range<Dims> source_range;
	bool keeps_dest;
	uint8_t salt;

	[[nodiscard]] celerity::id<Dims> source_of(const celerity::id<Dims>& index) const {
		auto source = source_corner;
		for(int d = 0; d < Dims; ++d) {
			source[d] += index[axes[d]] - written.offset[axes[d]];
		}
		return source;
	}

	/// It is the range mapper too.
	celerity::subrange<Dims> operator()(const celerity::chunk<Dims>& chunk) const {
		celerity::subrange<Dims> read(source_of(chunk.offset), source_range);
		for(int d = 0; d < Dims; ++d) {
			reads_all[d] ? read.offset[d] = 0 : read.range[d] = chunk.range[axes[d]] + halo[d];
		}
		return read;
	}

	template <typename Source, typename Dest>
	void apply(const Source& source, Dest& dest, const celerity::id<Dims>& index) const {
		const auto value = source[source_of(index)].mixed_with(source[source_of(index) + halo], salt);
		dest[index] = keeps_dest ? value.mixed_with(dest[index], 1) : value;
	}
};

template <int Dims, size_t Size>
class program {
  public:
	program(celerity::queue& queue, const uint32_t seed)
	    : m_queue(queue), m_random(seed), m_has_host_data(seed % 2 == 1) {
		std::for_each(m_grids.begin(), m_grids.end(), [this](grid& one) { renew(one); });
	}

	bool is_right() {
		for(int step = 0; step < steps; ++step) {
			const size_t first = below(m_grids.size());
			auto &one = m_grids[first], &other = m_grids[(first + 1 + below(2)) % m_grids.size()];
			switch(below(16)) {
			case 0: renew(one); break;
			case 1: m_queue.wait(); break;
			case 2: fence(one, part_of(one.range)); break;
			case 3: run_on_host(one, other, plan(one, other)); break;
			default: run_on_devices(one, other, plan(one, other));
			}
		}
		for(auto& one : m_grids) {
			fence(one, {{}, one.range});
		}
		bool all_agree = true;
		for(auto& [snapshot, expected] : m_fences) {
			all_agree &= std::equal(expected.begin(), expected.end(), snapshot.get().get_data());
		}
		m_queue.wait();
		return all_agree;
	}

  private:
	using element = cell<Size>;

	struct grid {
		celerity::range<Dims> range;
		std::optional<celerity::buffer<element, Dims>> buffer;
		std::vector<element> model;

		element& operator[](const celerity::id<Dims>& index) {
			return model[celerity::detail::get_linear_index(range, index)];
		}
		const element& operator[](const celerity::id<Dims>& index) const {
			return model[celerity::detail::get_linear_index(range, index)];
		}
	};

	celerity::queue& m_queue;
	std::mt19937 m_random;
	bool m_has_host_data;
	/// Celerity may read host data until the program's end.
	std::vector<std::vector<element>> m_host_data;
	std::array<grid, 3> m_grids;
	std::vector<std::pair<std::future<celerity::buffer_snapshot<element, Dims>>, std::vector<element>>> m_fences;

	size_t below(const size_t limit) { return m_random() % limit; }

	celerity::subrange<Dims> part_of(const celerity::range<Dims>& whole) {
		celerity::subrange<Dims> part;
		for(int d = 0; d < Dims; ++d) {
			part.range[d] = 1 + below(whole[d]);
			part.offset[d] = below(whole[d] - part.range[d] + 1);
		}
		return part;
	}

	void renew(grid& one) {
		for(int d = 0; d < Dims; ++d) {
			one.range[d] = 3 + below(std::array{500, 45, 12}[Dims - 1]);
		}
		one.model.resize(one.range.size());
		for(auto& value : one.model) {
			std::generate(value.bytes.begin(), value.bytes.end(), std::ref(m_random));
		}
		if(m_has_host_data) {
			one.buffer.emplace(m_host_data.emplace_back(one.model).data(), one.range);
			return;
		}
		one.buffer.emplace(one.range);
		m_queue.submit([&](celerity::handler& cgh) {
			const celerity::accessor out(
			    *one.buffer, cgh, celerity::access::all(), celerity::write_only_host_task, celerity::no_init);
			cgh.host_task(celerity::once, [out, first = grid{one.range, {}, one.model}] {
				for_each_index<Dims>({{}, first.range}, [&](const auto& index) { out[index] = first[index]; });
			});
		});
	}

	void fence(grid& one, const celerity::subrange<Dims>& area) {
		auto& expected = m_fences.emplace_back(m_queue.fence(*one.buffer, area), std::vector<element>()).second;
		for_each_index(area, [&](const auto& index) { expected.push_back(one[index]); });
	}

	/// It also carries the task out on the model.
	gather<Dims> plan(const grid& source, grid& dest) {
		gather<Dims> task{
		    .source_range = source.range, .keeps_dest = below(2) == 0, .salt = static_cast<uint8_t>(m_random())};
		std::iota(task.axes.begin(), task.axes.end(), 0);
		if(below(3) == 0) { std::shuffle(task.axes.begin(), task.axes.end(), m_random); }
		for(int d = 0; d < Dims; ++d) {
			const int axis = task.axes[d];
			task.halo[d] = below(3);
			task.reads_all[d] = below(5) == 0;
			const size_t room = source.range[d] - task.halo[d], most = std::min(room, dest.range[axis]);
			const size_t extent = task.written.range[axis] = below(2) == 0 ? most : 1 + below(most);
			task.written.offset[axis] = below(dest.range[axis] - extent + 1);
			task.source_corner[d] = below(room - extent + 1);
		}
		for_each_index(task.written, [&](const auto& index) { task.apply(source, dest, index); });
		return task;
	}

	void run_on_host(grid& source, grid& dest, const gather<Dims>& task) {
		m_queue.submit([&](celerity::handler& cgh) {
			const celerity::accessor in(*source.buffer, cgh, task, celerity::read_only_host_task);
			const celerity::accessor out(
			    *dest.buffer, cgh, celerity::access::one_to_one(), celerity::read_write_host_task);
			cgh.host_task(task.written.range, task.written.offset, [=](const celerity::partition<Dims> part) {
				for_each_index(part.get_subrange(), [&](const auto& index) { task.apply(in, out, index); });
			});
		});
	}

	void run_on_devices(grid& source, grid& dest, const gather<Dims>& task) {
		namespace experimental = celerity::experimental;
		m_queue.submit([&](celerity::handler& cgh) {
			if(Dims > 1 && below(2) == 0) { experimental::hint(cgh, experimental::hints::split_2d()); }
			if(below(3) == 0) { experimental::hint(cgh, experimental::hints::oversubscribe(2 + below(3))); }
			const celerity::accessor in(*source.buffer, cgh, task, celerity::read_only);
			const auto launch = [&](const auto out) {
				cgh.parallel_for(task.written.range, task.written.offset,
				    [=](const celerity::item<Dims> item) { task.apply(in, out, item.get_id()); });
			};
			const celerity::access::one_to_one same;
			task.keeps_dest
			    ? launch(celerity::accessor(*dest.buffer, cgh, same, celerity::read_write))
			    : launch(celerity::accessor(*dest.buffer, cgh, same, celerity::write_only, celerity::no_init));
		});
	}
};

template <int Dims, size_t Size>
bool run(celerity::queue& queue, const uint32_t seed) {
	return program<Dims, Size>(queue, seed).is_right();
}

} // namespace

int main(const int argc, char** const argv) try {
	const std::array kinds{run<1, 12>, run<2, 1>, run<2, 7>, run<2, 64>, run<3, 4>};
	const size_t first = example::number(argc, argv, 1, 0, 0), count = example::number(argc, argv, 2, 20, 1);
	celerity::queue queue;
	size_t right = 0;
	for(auto seed = static_cast<uint32_t>(first); seed < first + count; ++seed) {
		kinds.at(seed % kinds.size())(queue, seed) ? ++right : std::printf("Seed %u is WRONG.\n", seed);
	}
	std::printf("%zu of %zu programs are right.\n", right, count);
	return right == count ? EXIT_SUCCESS : EXIT_FAILURE;
} catch(const std::exception& error) {
	std::fprintf(stderr, "%s\n", error.what());
	return EXIT_FAILURE;
}
