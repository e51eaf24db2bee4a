// Valid kernels that need more of the simulated card than the examples do. They use no celerity-ze.
#include <sycl/sycl.hpp>

#include <cmath>
#include <cstdio>
#include <cstring>

namespace {

constexpr size_t count = 64;

/// The compiler loads such an element as words, at any address.
template <size_t Size>
bool odd_elements_are_right(sycl::queue& queue) {
	struct element {
		unsigned char bytes[Size];
	};
	auto* const cells = sycl::malloc_host<element>(2 * count, queue);
	auto* const bytes = reinterpret_cast<unsigned char*>(cells);
	for(size_t index = 0; index < count * Size; ++index) {
		bytes[index] = static_cast<unsigned char>(index);
	}
	queue
	    .parallel_for(count,
	        [=](const sycl::id<1> cell) {
		        element product{};
		        for(size_t byte = 0; byte < Size; ++byte) {
			        product.bytes[byte] = static_cast<unsigned char>(cells[cell].bytes[byte] * 5);
		        }
		        cells[count + cell] = product;
	        })
	    .wait();
	bool is_right = true;
	for(size_t index = 0; index < count * Size; ++index) {
		is_right = is_right && bytes[count * Size + index] == static_cast<unsigned char>(index * 5);
	}
	sycl::free(cells, queue);
	return is_right;
}

bool doubles_are_divided_rightly(sycl::queue& queue) {
	auto* const values = sycl::malloc_host<double>(4 * count, queue);
	for(size_t index = 0; index < count; ++index) {
		values[index] = std::ldexp(1.0 + static_cast<double>(index) / 7, 9 * static_cast<int>(index) - 300);
	}
	queue
	    .parallel_for(count,
	        [=](const sycl::id<1> cell) {
		        const size_t index = cell;
		        values[count + index] = values[index] / values[count - 1 - index];
		        values[2 * count + index] = sycl::sqrt(values[index]);
		        values[3 * count + index] = 1.0 / values[index];
	        })
	    .wait();
	bool is_right = true;
	for(size_t index = 0; index < count; ++index) {
		is_right = is_right && values[count + index] == values[index] / values[count - 1 - index] &&
		           values[2 * count + index] == std::sqrt(values[index]) &&
		           values[3 * count + index] == 1.0 / values[index];
	}
	sycl::free(values, queue);
	return is_right;
}

} // namespace

int main() try {
	sycl::queue queue;
	const bool loads =
	    odd_elements_are_right<7>(queue) && odd_elements_are_right<13>(queue) && odd_elements_are_right<35>(queue);
	const bool divides = !queue.get_device().has(sycl::aspect::fp64) || doubles_are_divided_rightly(queue);
	std::printf("unaligned loads: %s\ndivision: %s\n", loads ? "right" : "WRONG", divides ? "right" : "WRONG");
	return loads && divides ? 0 : 1;
} catch(const std::exception& error) {
	std::fprintf(stderr, "%s\n", error.what());
	return 1;
}
