// The few operations that training takes, on the CPU and on a GPU.
#pragma once

#include "example.hpp"

#include <celerity_ze_sycl.hpp>

#include <array>
#include <cmath>
#include <deque>

/// A view of memory that an engine owns.
struct matrix {
	float* data;
	size_t rows;
	size_t columns;
	size_t row_stride;
	size_t column_stride = 1;

	[[nodiscard]] float& at(const size_t row, const size_t column) const {
		return data[row * row_stride + column * column_stride];
	}
	[[nodiscard]] matrix transposed() const { return {data, columns, rows, column_stride, row_stride}; }
	[[nodiscard]] matrix row_range(const size_t first, const size_t count) const {
		return {&at(first, 0), count, columns, row_stride};
	}
	[[nodiscard]] matrix column_range(const size_t first, const size_t count) const {
		return {&at(0, first), rows, count, row_stride};
	}
};

enum class operation : uint8_t {
	tanh,          ///< out = tanh(out)
	subtract,      ///< out = out - other
	tanh_backward, ///< out = out * (1 - other^2), where other is tanh's result
};

inline float dot(const matrix& a, const size_t row, const matrix& b, const size_t column) {
	float sum = 0;
	for(size_t k = 0; k < a.columns; ++k) {
		sum += a.at(row, k) * b.at(k, column);
	}
	return sum;
}

inline float apply(const operation op, const float out, const float other) {
	switch(op) {
	case operation::tanh: return sycl::tanh(out);
	case operation::subtract: return out - other;
	default: return out * (1 - other * other);
	}
}

/// Operations take effect in the order of the calls, and at the latest by finish().
class engine {
  public:
	engine() = default;
	engine(const engine&) = delete;
	engine& operator=(const engine&) = delete;
	virtual ~engine() = default;

	virtual matrix allocate(size_t rows, size_t columns) = 0;
	virtual void multiply(const matrix& out, const matrix& a, const matrix& b) = 0;
	virtual void elementwise(operation op, const matrix& out, const matrix& other) = 0;
	/// Between the engine's memory and pinned memory. Neither matrix is transposed.
	virtual void copy(const matrix& out, const matrix& in) = 0;
	/// Like copy(), but it need not wait for the operations since the last finish(), and counts only after the next.
	virtual void prefetch(const matrix& out, const matrix& in) = 0;
	virtual void finish() = 0;
};

class cpu_engine final : public engine {
  public:
	matrix allocate(const size_t rows, const size_t columns) override {
		return {m_memory.emplace_back(rows * columns).data(), rows, columns, columns};
	}

	void multiply(const matrix& out, const matrix& a, const matrix& b) override {
		fill(out, [&](const size_t row, const size_t column) { return dot(a, row, b, column); });
	}

	void elementwise(const operation op, const matrix& out, const matrix& other) override {
		fill(out, [&](const size_t row, const size_t column) {
			return apply(op, out.at(row, column), other.at(row, column));
		});
	}

	void copy(const matrix& out, const matrix& in) override {
		fill(out, [&](const size_t row, const size_t column) { return in.at(row, column); });
	}

	void prefetch(const matrix& out, const matrix& in) override { copy(out, in); }

	void finish() override {}

  private:
	std::deque<std::vector<float>> m_memory;

	template <typename Value>
	static void fill(const matrix& out, const Value& value) {
		for(size_t row = 0; row < out.rows; ++row) {
			for(size_t column = 0; column < out.columns; ++column) {
				out.at(row, column) = value(row, column);
			}
		}
	}
};

class gpu_engine final : public engine {
  public:
	gpu_engine(const cze::backend& backend, const uint32_t device, const sycl::device& gpu)
	    : m_backend(backend), m_device(device), m_lane(backend, example::in_order_queue(gpu)) {}

	matrix allocate(const size_t rows, const size_t columns) override {
		return {m_memory.emplace_back(m_backend.alloc_device<float>(m_device, rows * columns)).get(), rows, columns,
		    columns};
	}

	void multiply(const matrix& out, const matrix& a, const matrix& b) override {
		m_lane.queue().parallel_for(sycl::range(out.rows, out.columns),
		    [=](const sycl::id<2> at) { out.at(at[0], at[1]) = dot(a, at[0], b, at[1]); });
	}

	void elementwise(const operation op, const matrix& out, const matrix& other) override {
		m_lane.queue().parallel_for(sycl::range(out.rows, out.columns), [=](const sycl::id<2> at) {
			out.at(at[0], at[1]) = apply(op, out.at(at[0], at[1]), other.at(at[0], at[1]));
		});
	}

	void copy(const matrix& out, const matrix& in) override {
		m_lane.wait_for_queue();
		prefetch(out, in);
		m_lane.make_queue_wait();
	}

	void prefetch(const matrix& out, const matrix& in) override {
		const auto layout = [](const matrix& side) {
			return cze::strided(cze::box_at({0, 0, 0}, {1, side.rows, side.row_stride}));
		};
		const std::array boxes{cze::box_at({0, 0, 0}, {1, in.rows, in.columns})};
		m_last_copy = m_lane.enqueue(cze::request(in.data, layout(in), out.data, layout(out), boxes, sizeof(float)));
	}

	void finish() override {
		m_lane.queue().wait();
		m_last_copy.wait();
	}

  private:
	cze::backend m_backend;
	uint32_t m_device;
	std::vector<cze::memory<float>> m_memory;
	cze::sycl_lane m_lane;
	cze::event m_last_copy;
};
