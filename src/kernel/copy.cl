// Copies a whole request in one launch. src/plan/launch.rs gives each block its work-groups. Their work-items take the
// block's units in turn, row after row, so that a packed side is touched in whole lines however narrow the rows are.
// After a change, run `./dev kernel` to remake copy.spv.

#define INLINE_ENTRIES 4

// The fields are those of `Entry` in launch.rs. Pairs hold the source's value, then the destination's.
typedef struct {
	ulong offset[2];
	ulong row_pitch[2];
	ulong slice_pitch[2];
	ulong extent[3];
	uint first_group;
	ushort groups;
	ushort unit_shift;
} entry;

typedef struct {
	entry entries[INLINE_ENTRIES];
} inline_table;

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

#define COPY_AS(unit)                                                                                                  \
	for(; at.z < e.extent[2]; at = advance(at, step, e)) {                                                             \
		*(__global unit*)(dest + at.bytes[1]) = *(const __global unit*)(source + at.bytes[0]);                         \
	}

static inline void copy_block(const __global uchar* restrict source, __global uchar* restrict dest, const entry e) {
	source += e.offset[0];
	dest += e.offset[1];
	const uint items = (uint)get_local_size(0);
	const place step = place_of(e.groups * items, e);
	place at = place_of(((uint)get_group_id(0) - e.first_group) * items + (uint)get_local_id(0), e);

	if(e.unit_shift == 4) {
		COPY_AS(uint4)
	} else if(e.unit_shift == 3) {
		COPY_AS(ulong)
	} else if(e.unit_shift == 2) {
		COPY_AS(uint)
	} else {
		COPY_AS(uchar)
	}
}

__kernel void copy_inline(const __global uchar* restrict source, __global uchar* restrict dest, const inline_table table) {
	entry e = table.entries[0];
#pragma unroll
	for(int i = 1; i < INLINE_ENTRIES; ++i) {
		if(get_group_id(0) >= table.entries[i].first_group) e = table.entries[i];
	}
	copy_block(source, dest, e);
}

__kernel void copy_table(const __global uchar* restrict source, __global uchar* restrict dest,
    const __global ulong* restrict table, const uint groups_per_entry_shift) {
	// The table lies across the bus, so the work-group fetches its entry once, in one coalesced read.
	__local union {
		entry fields;
		ulong words[ENTRY_WORDS];
	} fetched;
	const ulong index = get_group_id(0) >> groups_per_entry_shift;
	for(uint word = (uint)get_local_id(0); word < ENTRY_WORDS; word += (uint)get_local_size(0)) {
		fetched.words[word] = table[index * ENTRY_WORDS + word];
	}
	barrier(CLK_LOCAL_MEM_FENCE);
	copy_block(source, dest, fetched.fields);
}
