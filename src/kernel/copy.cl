// Copies a whole request in one launch. Each work-group moves one tile of one block; src/plan/launch.rs cuts the tiles.
// After a change, run `./dev kernel` to remake copy.spv.

#define INLINE_ENTRIES 4

// The fields are those of `Entry` in launch.rs. Pairs hold the source's value, then the destination's.
typedef struct {
	ulong offset[2];
	ulong row_pitch[2];
	ulong slice_pitch[2];
	ulong extent[3];
	uint first_group;
	uint tiles;
	uint tiles_along[2];
	uchar unit_shift;
	uchar item_shift[2];
	uchar tile_shift[3];
	uchar group_shift;
	uchar padding;
} entry;

typedef struct {
	entry entries[INLINE_ENTRIES];
} inline_table;

#define ENTRY_WORDS (sizeof(entry) / sizeof(ulong))

#define COPY_TILE_AS(unit)                                                                                             \
	for(ulong z = first[2]; z < end[2]; z += step[2]) {                                                                \
		for(ulong y = first[1]; y < end[1]; y += step[1]) {                                                            \
			const __global unit* from = (const __global unit*)(source + z * e.slice_pitch[0] + y * e.row_pitch[0]);    \
			__global unit* to = (__global unit*)(dest + z * e.slice_pitch[1] + y * e.row_pitch[1]);                    \
			for(ulong x = first[0]; x < end[0]; x += step[0]) {                                                        \
				to[x] = from[x];                                                                                       \
			}                                                                                                          \
		}                                                                                                              \
	}

static inline void copy_tile(const __global uchar* restrict source, __global uchar* restrict dest, const entry e) {
	const uint tile = (uint)get_group_id(0) - e.first_group;
	if(tile >= e.tiles) return;
	source += e.offset[0];
	dest += e.offset[1];

	// The only divisions: twice per work-item, before any loop.
	const uint tile_row = tile / e.tiles_along[0];
	const uint tile_slice = tile_row / e.tiles_along[1];
	const uint tile_at[3] = {tile - tile_row * e.tiles_along[0], tile_row - tile_slice * e.tiles_along[1], tile_slice};

	const uint item = (uint)get_local_id(0);
	const uint plane_shift = e.item_shift[0] + e.item_shift[1];
	const uint step[3] = {1u << e.item_shift[0], 1u << e.item_shift[1], 1u << (e.group_shift - plane_shift)};
	const uint item_at[3] = {item & (step[0] - 1), (item >> e.item_shift[0]) & (step[1] - 1), item >> plane_shift};

	ulong first[3];
	ulong end[3];
#pragma unroll
	for(int d = 0; d < 3; ++d) {
		const ulong corner = (ulong)tile_at[d] << e.tile_shift[d];
		const ulong limit = corner + ((ulong)1 << e.tile_shift[d]);
		first[d] = corner + item_at[d];
		end[d] = limit < e.extent[d] ? limit : e.extent[d];
	}

	if(e.unit_shift == 4) {
		COPY_TILE_AS(uint4)
	} else if(e.unit_shift == 3) {
		COPY_TILE_AS(ulong)
	} else if(e.unit_shift == 2) {
		COPY_TILE_AS(uint)
	} else {
		COPY_TILE_AS(uchar)
	}
}

__kernel void copy_inline(const __global uchar* restrict source, __global uchar* restrict dest, const inline_table table) {
	entry e = table.entries[0];
#pragma unroll
	for(int i = 1; i < INLINE_ENTRIES; ++i) {
		if(get_group_id(0) >= table.entries[i].first_group) e = table.entries[i];
	}
	copy_tile(source, dest, e);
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
	copy_tile(source, dest, fetched.fields);
}
