// A 3D solver with ghost cells, as hydrodynamics codes have them. Each boundary has a kernel of its own, which writes a
// part of every plane. So the halos of a 1D split come in many strided pieces, from several writers.
//
// The arithmetic is modulo 2^32, and the host repeats it.

#include "programs.hpp"

#include <algorithm>

namespace programs {
namespace {

using grid = celerity::buffer<uint32_t, 3>;

constexpr size_t ghost_width = 2;

/// Takes in the cells at the full width of the ghosts along each axis.
template <typename Read>
uint32_t relax(const celerity::id<3> at, const Read& read) {
	uint32_t sum = read(at);
	for(int d = 0; d < 3; ++d) {
		auto [before, after] = std::pair(at, at);
		before[d] -= ghost_width;
		after[d] += ghost_width;
		sum = sum * 3 + read(before) + 5 * read(after);
	}
	return sum;
}

/// The ghosts at one end of an axis, which repeat the nearest inner cells. Those of earlier axes are left out.
struct boundary {
	celerity::subrange<3> cells;
	int axis;
	size_t nearest;

	[[nodiscard]] celerity::id<3> source_of(celerity::id<3> at) const { return at[axis] = nearest, at; }
};

std::vector<boundary> boundaries(const celerity::subrange<3> inner) {
	std::vector<boundary> all;
	auto filled = inner;
	for(int axis = 2; axis >= 0; --axis) {
		const size_t end = ghost_width + inner.range[axis];
		for(const auto& [start, nearest] : {std::pair(size_t{0}, ghost_width), std::pair(end, end - 1)}) {
			auto cells = filled;
			cells.offset[axis] = start;
			cells.range[axis] = ghost_width;
			all.push_back({cells, axis, nearest});
		}
		filled.offset[axis] = 0;
		filled.range[axis] = end + ghost_width;
	}
	return all;
}

void fill_ghosts(celerity::queue& queue, grid& cells, const boundary& side) {
	queue.submit([&](celerity::handler& cgh) {
		const auto nearest = [side](const celerity::chunk<3> chunk) {
			celerity::subrange<3> source(side.source_of(chunk.offset), chunk.range);
			source.range[side.axis] = 1;
			return source;
		};
		const celerity::accessor in(cells, cgh, nearest, celerity::read_only);
		const celerity::accessor out(
		    cells, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
		celerity::debug::set_task_name(cgh, "boundary");
		cgh.parallel_for(side.cells.range, side.cells.offset,
		    [=](const celerity::item<3> at) { out[at] = in[side.source_of(at.get_id())]; });
	});
}

void advance(celerity::queue& queue, grid& now, grid& next, const celerity::subrange<3> inner, const options& options) {
	queue.submit([&](celerity::handler& cgh) {
		const celerity::accessor in(
		    now, cgh, celerity::access::neighborhood(cube<3>(ghost_width)), celerity::read_only);
		const celerity::accessor out(
		    next, cgh, celerity::access::one_to_one(), celerity::write_only, celerity::no_init);
		split(cgh, options);
		celerity::debug::set_task_name(cgh, "advance");
		cgh.parallel_for(inner.range, inner.offset, [=](const celerity::item<3> at) {
			out[at] = relax(at.get_id(), [&](const celerity::id<3> cell) { return in[cell]; });
		});
	});
}

template <typename Visit>
void for_each_cell(const celerity::subrange<3> cells, const Visit& visit) {
	for(size_t z = 0; z < cells.range[0]; ++z) {
		for(size_t y = 0; y < cells.range[1]; ++y) {
			for(size_t x = 0; x < cells.range[2]; ++x) {
				visit(cells.offset + celerity::id<3>(z, y, x));
			}
		}
	}
}

} // namespace

outcome ghosts(const options& options) {
	const size_t side = options.size + 2 * ghost_width;
	const celerity::subrange<3> inner({ghost_width, ghost_width, ghost_width}, cube<3>(options.size));
	const auto sides = boundaries(inner);
	auto model = noise(side * side * side);
	celerity::queue queue;
	grid now(model.data(), cube<3>(side));
	grid next(now.get_range());
	const auto step_us = time_steps(queue, options.steps, [&](const size_t step) {
		advance(queue, now, next, inner, options);
		std::swap(now, next);
		for(const auto& boundary : sides) {
			fill_ghosts(queue, now, boundary);
		}
		if(syncs_after(step, options)) { queue.wait(); }
	});
	const auto result = queue.fence(now).get();

	const auto index = [side](const celerity::id<3> at) { return (at[0] * side + at[1]) * side + at[2]; };
	for(size_t step = 0; step < options.steps; ++step) {
		const auto before = model;
		for_each_cell(inner, [&](const celerity::id<3> at) {
			model[index(at)] = relax(at, [&](const celerity::id<3> cell) { return before[index(cell)]; });
		});
		for(const auto& boundary : sides) {
			for_each_cell(boundary.cells,
			    [&](const celerity::id<3> at) { model[index(at)] = model[index(boundary.source_of(at))]; });
		}
	}
	return {step_us, digest(result), std::equal(model.begin(), model.end(), result.get_data())};
}

} // namespace programs
