// Lets NVRTC compile the library's OpenCL C unchanged.
typedef unsigned char uchar;
typedef unsigned short ushort;
typedef unsigned int uint;
typedef unsigned long long ulong;
#define __kernel extern "C" __global__
#define __global
#define __local __shared__
#define restrict __restrict__
#define get_group_id(dimension) blockIdx.x
#define get_local_id(dimension) threadIdx.x
#define get_local_size(dimension) blockDim.x
#define barrier(fence) __syncthreads()
