// What translated kernels call.
typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef u8* pointer;

extern __shared__ __align__(16) u8 local_memory[];

#define HELPER static __device__ __forceinline__

HELPER signed char as_signed(u8 value) { return value; }
HELPER short as_signed(u16 value) { return value; }
HELPER int as_signed(u32 value) { return value; }
HELPER long long as_signed(u64 value) { return value; }
HELPER u32 multiply_high(u32 a, u32 b) { return __umulhi(a, b); }
HELPER u64 multiply_high(u64 a, u64 b) { return __umul64hi(a, b); }

template <typename To, typename From>
HELPER To bit_cast(From from) {
	static_assert(sizeof(To) == sizeof(From), "a bit cast keeps the size");
	To to;
	memcpy(&to, &from, sizeof(To));
	return to;
}

// The widest integer that an address of this alignment holds.
template <int Alignment>
struct unit {
	typedef u64 type;
};
template <>
struct unit<1> {
	typedef u8 type;
};
template <>
struct unit<2> {
	typedef u16 type;
};
template <>
struct unit<4> {
	typedef u32 type;
};

template <int Alignment>
HELPER void copy_bytes(pointer dest, pointer source, u64 size) {
	typedef typename unit<Alignment>::type word;
	for(u64 index = 0; index < size / sizeof(word); ++index) {
		((word*)dest)[index] = ((word*)source)[index];
	}
	for(u64 index = size / sizeof(word) * sizeof(word); index < size; ++index) {
		dest[index] = source[index];
	}
}

// NVIDIA's GPUs fault on an access that is less aligned than its type.
template <typename T, int Alignment>
HELPER T load(pointer address) {
	if(Alignment >= alignof(T)) { return *(T*)address; }
	T value;
	copy_bytes<Alignment>((pointer)&value, address, sizeof(T));
	return value;
}

template <int Alignment, typename T>
HELPER void store(pointer address, T value) {
	if(Alignment >= alignof(T)) {
		*(T*)address = value;
	} else {
		copy_bytes<Alignment>(address, (pointer)&value, sizeof(T));
	}
}

// Every atomic operation is taken to be sequentially consistent.
template <typename T>
HELPER T atomic_load(pointer address) {
	__threadfence();
	const T value = *(volatile T*)address;
	__threadfence();
	return value;
}

template <typename T>
HELPER void atomic_store(pointer address, T value) {
	__threadfence();
	*(volatile T*)address = value;
	__threadfence();
}

template <typename T>
HELPER T compare_exchange(pointer address, T expected, T value) {
	__threadfence();
	const T old = atomicCAS((T*)address, expected, value);
	__threadfence();
	return old;
}

template <typename T, typename Combine>
HELPER T atomic_update(pointer address, T operand, Combine combine) {
	typedef typename unit<sizeof(T)>::type word;
	for(word old = atomic_load<word>(address);;) {
		const word seen = compare_exchange(address, old, bit_cast<word>(combine(bit_cast<T>(old), operand)));
		if(seen == old) { return bit_cast<T>(old); }
		old = seen;
	}
}

HELPER u32 local_index() { return (threadIdx.z * blockDim.y + threadIdx.y) * blockDim.x + threadIdx.x; }

template <typename T, typename Combine>
HELPER T group_reduce(T value, Combine combine) {
	constexpr u32 largest_group = 1024;
	__shared__ T slots[largest_group];
	const u32 index = local_index();
	const u32 size = blockDim.x * blockDim.y * blockDim.z;
	__syncthreads();
	slots[index] = value;
	for(u32 stride = largest_group / 2; stride > 0; stride /= 2) {
		__syncthreads();
		if(index < stride && index + stride < size) { slots[index] = combine(slots[index], slots[index + stride]); }
	}
	__syncthreads();
	return slots[0];
}
