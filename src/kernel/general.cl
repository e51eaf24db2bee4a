// The general entry point, which takes any request: it counts in 64 bits, and realigns rows to 16 bytes.
//
// src/plan/launch.rs gives each block its work-groups. Their work-items take the block's units in turn, row after row,
// so that a packed side is touched in whole lines however narrow the rows are.

#define NO_TABLE 0xffffffffu

// The fields are those of `Entry` in launch.rs.
typedef struct {
	ulong offset[2];
	ulong row_pitch[2];
	ulong slice_pitch[2];
	ulong extent[3];
	uint first_group;
	ushort groups;
	ushort unit_shift;
} entry;

#define ENTRY_WORDS (sizeof(entry) / sizeof(ulong))

// A unit of a block, or the distance between two: as coordinates, and in bytes on each side.
typedef struct {
	ulong x, y, z;
	ulong bytes[2];
} place;

// The only divisions, all before the loop. They take 32 bits, since Intel GPUs emulate wider ones.
static inline place place_of(const uint index, const entry e) {
	const uint width = e.extent[0] < 0xffffffffu ? (uint)e.extent[0] : 0xffffffffu;
	const uint rows = e.extent[1] < 0xffffffffu ? (uint)e.extent[1] : 0xffffffffu;
	const uint row = index / width;
	const uint slice = row / rows;
	place p = {index - row * width, row - slice * rows, slice, {0, 0}};
#pragma unroll
	for(int side = 0; side < 2; ++side) {
		p.bytes[side] = (p.x << e.unit_shift) + p.y * e.row_pitch[side] + p.z * e.slice_pitch[side];
	}
	return p;
}

static inline place advance(place p, const place step, const entry e) {
	const bool next_row = p.x + step.x >= e.extent[0];
	const bool next_slice = p.y + step.y + next_row >= e.extent[1];
	p.x += step.x - (next_row ? e.extent[0] : 0);
	p.y += step.y + next_row - (next_slice ? e.extent[1] : 0);
	p.z += step.z + next_slice;
#pragma unroll
	for(int side = 0; side < 2; ++side) {
		const ulong row_gap = e.row_pitch[side] - (e.extent[0] << e.unit_shift);
		const ulong slice_gap = e.slice_pitch[side] - e.extent[1] * e.row_pitch[side];
		p.bytes[side] += step.bytes[side] + (next_row ? row_gap : 0) + (next_slice ? slice_gap : 0);
	}
	return p;
}

// Bytes `shift` to `shift + 3` of two words.
static inline uint straddle(const uint low, const uint high, const uint shift) {
	return low >> (8 * shift) | (high << 1) << (31 - 8 * shift);
}

// Stores those bytes of a word that lie in [first, last), counted like `at` from the start of its chunk.
static inline void store_part(__global uchar* chunk, const uint at, const uint word, const uint first, const uint last) {
	if(first <= at && at + 4 <= last) {
		*(__global uint*)(chunk + at) = word;
		return;
	}
#pragma unroll
	for(uint byte = 0; byte < 4; ++byte) {
		if(first <= at + byte && at + byte < last) chunk[at + byte] = (uchar)(word >> (8 * byte));
	}
}

// Fills one aligned 16 bytes of a destination row from the one or two aligned 16 that hold them in the source. It loads
// only those that hold a byte of the row, so it never enters a page that the row does not.
static inline void copy_realigned(const __global uchar* from, __global uchar* to, const ulong x, const ulong width) {
	const uint skew = (uint)(ulong)to & 15;
	if(16 * x >= width + skew) return;
	const ulong left = width + skew - 16 * x;
	const uint first = x == 0 ? skew : 0, last = left < 16 ? (uint)left : 16;
	const uint shift = ((uint)(ulong)from - skew) & 15;
	const __global uint4* aligned = (const __global uint4*)(from - skew - shift);
	const uint4 low = aligned[shift + first < 16 ? 0 : 1], high = aligned[shift + last > 16 ? 1 : 0];

	const bool by_two = shift & 8, by_one = shift & 4;
	const uint a = by_two ? low.z : low.x, b = by_two ? low.w : low.y, c = by_two ? high.x : low.z;
	const uint d = by_two ? high.y : low.w, e = by_two ? high.z : high.x, f = by_two ? high.w : high.y;
	uint4 chunk;
	chunk.x = straddle(by_one ? b : a, by_one ? c : b, shift & 3);
	chunk.y = straddle(by_one ? c : b, by_one ? d : c, shift & 3);
	chunk.z = straddle(by_one ? d : c, by_one ? e : d, shift & 3);
	chunk.w = straddle(by_one ? e : d, by_one ? f : e, shift & 3);
	if(last - first == 16) {
		*(__global uint4*)(to - skew) = chunk;
	} else {
		store_part(to - skew, 0, chunk.x, first, last);
		store_part(to - skew, 4, chunk.y, first, last);
		store_part(to - skew, 8, chunk.z, first, last);
		store_part(to - skew, 12, chunk.w, first, last);
	}
}

static inline void copy_block(const __global uchar* restrict source, __global uchar* restrict dest, entry e) {
	source += e.offset[SOURCE];
	dest += e.offset[DEST];
	// Below these widths the ragged ends of a row cost more than its middle saves.
	const ulong width = e.extent[0] << e.unit_shift;
	const bool is_realigned = e.unit_shift < 3 && width >= (e.unit_shift == 2 ? 128 : 32);
	if(is_realigned) {
		e.extent[0] = (width + 30) / 16;
		e.unit_shift = 4;
	}
	const uint items = (uint)get_local_size(0);
	const place step = place_of(e.groups * items, e);
	place at = place_of(((uint)get_group_id(0) - e.first_group) * items + (uint)get_local_id(0), e);

	// One loop for all units keeps the module quick to build. The whole work-group takes the same branch.
	for(; at.z < e.extent[2]; at = advance(at, step, e)) {
		const __global uchar* const from = source + at.bytes[SOURCE];
		__global uchar* const to = dest + at.bytes[DEST];
		if(is_realigned) {
			copy_realigned(from, to, at.x, width);
		} else if(e.unit_shift == 4) {
			*(__global uint4*)to = *(const __global uint4*)from;
		} else if(e.unit_shift == 3) {
			*(__global ulong*)to = *(const __global ulong*)from;
		} else if(e.unit_shift == 2) {
			*(__global uint*)to = *(const __global uint*)from;
		} else if(e.unit_shift == 1) {
			*(__global ushort*)to = *(const __global ushort*)from;
		} else {
			*to = *from;
		}
	}
}

// Work-group `g` takes entry `g >> shift` of the table in memory or, if `shift` is NO_TABLE, the only one.
__kernel void copy_general(const __global uchar* restrict source, __global uchar* restrict dest, const entry only,
    const __global ulong* restrict table, const uint shift) {
	__local union {
		entry fields;
		ulong words[ENTRY_WORDS];
	} fetched;
	entry e = only;
	if(shift != NO_TABLE) {
		// The table lies across the bus, so the work-group fetches its entry once, in one coalesced read.
		const ulong index = get_group_id(0) >> shift;
		for(uint word = (uint)get_local_id(0); word < ENTRY_WORDS; word += (uint)get_local_size(0)) {
			fetched.words[word] = table[index * ENTRY_WORDS + word];
		}
		barrier(CLK_LOCAL_MEM_FENCE);
		e = fetched.fields;
	}
	copy_block(source, dest, e);
}
