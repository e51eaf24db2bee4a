// Trains a network with one hidden layer on the CPU, on the GPUs, and on both at once.
//
//   mlp [batch size] [steps]
//
// The data set has a row per feature, so a mini-batch is a strided slice of it. Each worker takes a share of every
// batch; the host adds their gradients up and updates the weights. All buffers are made before the first step.

#include "engine.hpp"

#include <chrono>
#include <cstdlib>
#include <memory>
#include <random>

namespace {

constexpr size_t features = 16; // the last is always 1, and stands in for a bias
constexpr size_t hidden = 32;
constexpr size_t weight_count = hidden * features + hidden;
constexpr size_t batches = 8;
constexpr float learning_rate = 0.1F;

/// A matrix in pinned memory.
struct pinned {
	cze::memory<float> memory;
	matrix view;

	pinned(const cze::backend& backend, const size_t rows, const size_t columns)
	    : memory(backend.alloc_host<float>(rows * columns)), view{memory.get(), rows, columns, columns} {}
};

/// The two layers' matrices within one row of weights, or of their gradients.
std::array<matrix, 2> layers(const matrix& flat) {
	return {matrix{flat.data, hidden, features, features}, matrix{flat.data + hidden * features, 1, hidden, hidden}};
}

/// One engine, with the buffers for its share of each batch.
class worker {
  public:
	worker(const cze::backend& backend, std::unique_ptr<engine> owned, const size_t first, const size_t count)
	    : m_result(backend, 1, weight_count + 1), m_engine(std::move(owned)), m_first(first),
	      m_samples{m_engine->allocate(features + 1, count), m_engine->allocate(features + 1, count)},
	      m_weights(m_engine->allocate(1, weight_count)), m_gradient(m_engine->allocate(1, weight_count + 1)),
	      m_activations(m_engine->allocate(hidden, count)), m_deltas(m_engine->allocate(hidden, count)),
	      m_errors(m_engine->allocate(1, count)) {}

	void prefetch(const size_t step, const matrix& batch) {
		m_engine->prefetch(m_samples[step % 2], batch.column_range(m_first, m_errors.columns));
	}

	/// Submits the forward and backward pass, and beside them the upload of the next batch.
	void start(const size_t step, const matrix& weights, const matrix& next_batch) {
		const auto inputs = m_samples[step % 2].row_range(0, features);
		const auto targets = m_samples[step % 2].row_range(features, 1);
		const auto [inner, outer] = layers(m_weights);
		const auto [inner_gradient, outer_gradient] = layers(m_gradient);
		m_engine->copy(m_weights, weights);
		prefetch(step + 1, next_batch);

		m_engine->multiply(m_activations, inner, inputs);
		m_engine->elementwise(operation::tanh, m_activations, m_activations);
		m_engine->multiply(m_errors, outer, m_activations);
		m_engine->elementwise(operation::subtract, m_errors, targets);
		m_engine->multiply(m_gradient.column_range(weight_count, 1), m_errors, m_errors.transposed());

		m_engine->multiply(outer_gradient, m_errors, m_activations.transposed());
		m_engine->multiply(m_deltas, outer.transposed(), m_errors);
		m_engine->elementwise(operation::tanh_backward, m_deltas, m_activations);
		m_engine->multiply(inner_gradient, m_deltas, inputs.transposed());
		m_engine->copy(m_result.view, m_gradient);
	}

	/// The gradient, and after it the squared error, each summed over the worker's samples.
	const float* finish() {
		m_engine->finish();
		return m_result.view.data;
	}

  private:
	pinned m_result;
	std::unique_ptr<engine> m_engine;
	size_t m_first;
	std::array<matrix, 2> m_samples;
	matrix m_weights;
	matrix m_gradient;
	matrix m_activations;
	matrix m_deltas;
	matrix m_errors;
};

void randomize(const matrix& out, const float scale, const unsigned seed) {
	std::mt19937 random(seed);
	std::generate_n(
	    out.data, out.rows * out.columns, [&] { return std::uniform_real_distribution(-scale, scale)(random); });
}

/// For every step, the mean gradient and then the loss.
using history = std::vector<std::array<float, weight_count + 1>>;

history train(const char* const mode, const cze::backend& backend, std::vector<std::unique_ptr<engine>> engines,
    const matrix& data, const size_t steps) {
	const size_t batch_size = data.columns / batches;
	const auto batch = [&](const size_t step) { return data.column_range(step % batches * batch_size, batch_size); };
	const pinned weights(backend, 1, weight_count);
	randomize(weights.view, 0.3F, 2);
	std::deque<worker> workers;
	for(size_t index = 0; index < engines.size(); ++index) {
		const size_t first = batch_size * index / engines.size();
		const size_t end = batch_size * (index + 1) / engines.size();
		workers.emplace_back(backend, std::move(engines[index]), first, end - first).prefetch(0, batch(0));
		workers.back().finish();
	}

	history results(steps);
	std::chrono::steady_clock::time_point warm;
	for(size_t step = 0; step < steps; ++step) {
		// The first step compiles the kernels.
		if(step == 1) { warm = std::chrono::steady_clock::now(); }
		for(auto& each : workers) {
			each.start(step, weights.view, batch(step + 1));
		}
		for(auto& each : workers) {
			const float* const sums = each.finish();
			for(size_t index = 0; index <= weight_count; ++index) {
				results[step][index] += sums[index] / static_cast<float>(batch_size);
			}
		}
		for(size_t index = 0; index < weight_count; ++index) {
			weights.view.data[index] -= learning_rate * results[step][index];
		}
	}
	const std::chrono::duration<double, std::milli> time = std::chrono::steady_clock::now() - warm;
	std::printf("%-6s %8.3f ms per step, loss %.4f to %.4f\n", mode, time.count() / static_cast<double>(steps - 1),
	    results.front()[weight_count], results.back()[weight_count]);
	return results;
}

bool matches(const history& results, const history& expected) {
	const auto close = [](const float a, const float b) { return std::abs(a - b) <= 1e-4F + 1e-3F * std::abs(b); };
	return std::equal(results.begin(), results.end(), expected.begin(),
	    [&](const auto& a, const auto& b) { return std::equal(a.begin(), a.end(), b.begin(), close); });
}

} // namespace

int main(const int argc, char** const argv) try {
	const size_t batch_size = example::number(argc, argv, 1, 1024, 16);
	const size_t steps = example::number(argc, argv, 2, 200, 20);
	const auto gpus = example::best_devices(8);
	const std::vector<sycl::queue> queues(gpus.begin(), gpus.end());
	const auto backend = cze::adopt(queues);

	// The last row holds the targets.
	const pinned data(backend, features + 1, batches * batch_size);
	randomize(data.view, 1, 1);
	for(size_t sample = 0; sample < data.view.columns; ++sample) {
		const auto feature = [&](const size_t row) -> float& { return data.view.at(row, sample); };
		feature(features - 1) = 1;
		feature(features) = std::sin(feature(0) + feature(1)) - 0.5F * feature(2) + 0.2F * feature(3) * feature(4);
	}

	// The CPU's engine comes last, so that it computes while the GPUs do.
	const auto run = [&](const char* const mode, const bool on_gpus, const bool on_cpu) {
		std::vector<std::unique_ptr<engine>> engines;
		for(uint32_t device = 0; on_gpus && device < gpus.size(); ++device) {
			engines.push_back(std::make_unique<gpu_engine>(backend, device, gpus[device]));
		}
		if(on_cpu) { engines.push_back(std::make_unique<cpu_engine>()); }
		return train(mode, backend, std::move(engines), data.view, steps);
	};
	const auto expected = run("cpu", false, true);
	const bool gpu_matches = matches(run("gpu", true, false), expected);
	const bool hybrid_matches = matches(run("hybrid", true, true), expected);
	const bool learned = expected.back()[weight_count] < 0.5F * expected.front()[weight_count];
	std::printf("The gradients of every step %s the CPU's, and the loss %s.\n",
	    gpu_matches && hybrid_matches ? "match" : "DO NOT MATCH", learned ? "fell" : "DID NOT FALL");
	return gpu_matches && hybrid_matches && learned ? EXIT_SUCCESS : EXIT_FAILURE;
} catch(const std::exception& error) {
	std::fprintf(stderr, "mlp: %s\n", error.what());
	return EXIT_FAILURE;
}
