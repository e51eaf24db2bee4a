// Lets NVRTC compile the library's OpenCL C unchanged.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long long ulong;
struct alignas(16) uint8 {
	uint s0, s1, s2, s3, s4, s5, s6, s7;
};
#define __kernel extern "C" __global__
#define __global
#define __local __shared__
#define restrict __restrict__
#define reqd_work_group_size(x, y, z) launch_bounds(x)
#define get_group_id(dimension) ((dimension) == 0 ? blockIdx.x : (dimension) == 1 ? blockIdx.y : blockIdx.z)
#define get_local_id(dimension) threadIdx.x
#define get_local_size(dimension) blockDim.x
#define barrier(fence) __syncthreads()
#define mul_hi __umulhi
#define rotate(value, bits) __funnelshift_l(value, value, bits)
#define bitselect(unset, set, mask) ((unset) & ~(mask) | (set) & (mask))
// These need an alignment of 16, where OpenCL asks only for 4.
#define vload4(index, from) (((const uint4*)(from))[index])
#define vstore4(value, index, to) (((uint4*)(to))[index] = (value))
