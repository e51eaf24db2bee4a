// The copy kernel. One launch of one of its entry points copies a whole request. After a change, run `./dev kernel`.
//
// No entry point writes a byte outside its boxes, or reads an aligned 16 bytes that holds none of theirs. Some write
// bytes twice, with the same value: a load under an `if` of its own makes Intel's compiler wait for it alone, so ragged
// ends overlap instead.

// In every pair of values, these are the source's and the destination's.
#define SOURCE 0
#define DEST 1

#define FOR_EACH(index, count) _Pragma("unroll") for(uint index = 0; index < (count); ++index)

// By unit size. On Intel's GPUs 16 bytes need only be aligned to 4; the host sends other GPUs only those aligned to 16.
#define LOAD_16(from) vload4(0, (const __global uint*)(from))
#define STORE_16(to, value) vstore4(value, 0, (__global uint*)(to))
#define LOAD_4(from) (*(const __global uint*)(from))
#define STORE_4(to, value) (*(__global uint*)(to) = (value))
#define LOAD_1(from) (*(from))
#define STORE_1(to, value) (*(to) = (value))
typedef uint4 unit_16;
typedef uint unit_4;
typedef uchar unit_1;

#include "general.cl"
#include "one_box.cl"
#include "tiles.cl"
