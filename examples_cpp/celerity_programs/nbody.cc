// Bodies that all attract each other, so every device gathers all positions in each step.

#include "programs.hpp"

#include <cmath>
#include <vector>

namespace programs {
namespace {

constexpr float time_step = 0.01F;

struct vector3 {
	float x, y, z;
	/// In a position, how often the body has moved. Otherwise, how many positions of the wrong age were seen.
	uint32_t count;
};

template <typename Positions>
vector3 accelerated(vector3 velocity, const Positions& positions, const size_t bodies, const size_t body) {
	const vector3 own = positions[body];
	for(size_t index = 0; index < bodies; ++index) {
		const vector3 other = positions[index];
		const float dx = other.x - own.x;
		const float dy = other.y - own.y;
		const float dz = other.z - own.z;
		const float weight = time_step / (dx * dx + dy * dy + dz * dz + 0.5F);
		velocity = {velocity.x + dx * weight, velocity.y + dy * weight, velocity.z + dz * weight,
		    velocity.count + (other.count == own.count ? 0 : 1)};
	}
	return velocity;
}

using vectors = celerity::buffer<vector3, 1>;

void accelerate(celerity::queue& queue, vectors& positions, vectors& velocities, const options& options) {
	queue.submit([&](celerity::handler& cgh) {
		const celerity::accessor all(positions, cgh, celerity::access::all(), celerity::read_only);
		const celerity::accessor velocity(velocities, cgh, celerity::access::one_to_one(), celerity::read_write);
		split(cgh, {.oversubscription = options.oversubscription});
		celerity::debug::set_task_name(cgh, "accelerate");
		cgh.parallel_for(positions.get_range(), [=, bodies = options.size](const celerity::item<1> body) {
			velocity[body] = accelerated(velocity[body], all, bodies, body[0]);
		});
	});
}

void move(celerity::queue& queue, vectors& positions, vectors& velocities, const options& options) {
	queue.submit([&](celerity::handler& cgh) {
		const celerity::accessor position(positions, cgh, celerity::access::one_to_one(), celerity::read_write);
		const celerity::accessor velocity(velocities, cgh, celerity::access::one_to_one(), celerity::read_only);
		split(cgh, {.oversubscription = options.oversubscription});
		celerity::debug::set_task_name(cgh, "move");
		cgh.parallel_for(positions.get_range(), [=](const celerity::item<1> body) {
			const auto [at, by] = std::pair(position[body], velocity[body]);
			position[body] = {at.x + time_step * by.x, at.y + time_step * by.y, at.z + time_step * by.z, at.count + 1};
		});
	});
}

bool is_near(const float a, const float b) { return std::abs(a - b) <= 1e-2F * (1 + std::abs(b)); }

} // namespace

outcome nbody(const options& options) {
	const size_t bodies = options.size;
	std::vector<vector3> start(bodies);
	const std::vector<vector3> at_rest(bodies);
	for(size_t body = 0; body < bodies; ++body) {
		const auto scatter = [&](const size_t factor, const size_t modulus) {
			return static_cast<float>(body * factor % modulus) / 10;
		};
		start[body] = {scatter(37, 101), scatter(53, 97), scatter(71, 89), 0};
	}
	celerity::queue queue;
	vectors positions(start.data(), bodies);
	vectors velocities(at_rest.data(), bodies);
	const auto step_us = time_steps(queue, options.steps, [&](const size_t step) {
		accelerate(queue, positions, velocities, options);
		move(queue, positions, velocities, options);
		if(syncs_after(step, options)) { queue.wait(); }
	});

	// The counts vouch for every step's copies. The CPU repeats one more acceleration, for a sample of the bodies.
	const auto before = queue.fence(velocities).get();
	accelerate(queue, positions, velocities, options);
	const auto result = queue.fence(positions).get();
	const auto after = queue.fence(velocities).get();
	bool is_right = true;
	for(size_t body = 0; body < bodies; ++body) {
		is_right &= result[body].count == options.steps && after[body].count == 0;
		if(body % (bodies / 64 + 1) == 0) {
			const auto [actual, expected] =
			    std::pair(after[body], accelerated(before[body], result.get_data(), bodies, body));
			is_right &= is_near(actual.x, expected.x) && is_near(actual.y, expected.y) && is_near(actual.z, expected.z);
		}
	}
	return {step_us, digest(result), is_right};
}

} // namespace programs
