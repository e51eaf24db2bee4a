// The entry points for several boxes that span under 4 GiB together. src/plan/tiles.rs cuts them into tiles.
//
// One small work-group copies one tile. Its work-items take the tile's units in turn, row after row.

#define TILE_GROUP 32
#define TILE_KERNEL __kernel __attribute__((reqd_work_group_size(TILE_GROUP, 1, 1))) void

// The fields are those of `Tile` in tiles.rs.
typedef struct {
	uint offset[2];
	uint row_pitch[2];
	ushort last_x, units_per_row, last_unit, kind;
	uint per_row, per_slice;
} tile;

// A value of `kind`. The others are the size of the unit.
#define SMALL_AND_FLAT 0

// The table lies across the bus, so a tile is read in one load.
static inline tile fetch_tile(const __global uint8* tiles) {
	const uint8 words = tiles[(uint)get_group_id(0)];
	const tile t = {{words.s0, words.s1}, {words.s2, words.s3}, (ushort)words.s4, (ushort)(words.s4 >> 16),
	    (ushort)words.s5, (ushort)(words.s5 >> 16), words.s6, words.s7};
	return t;
}

// At most 64 units of 16 bytes, in one slice. This needs no loop, and the top half of the reciprocal is exact enough.
static inline void copy_small_tile(const __global uchar* restrict source, __global uchar* restrict dest, const tile t) {
	const ushort per_row = (ushort)(t.per_row >> 16) + 1;
	uint4 values[2];
	uint to[2];
	FOR_EACH(turn, 2) {
		const ushort index = (ushort)min((uint)get_local_id(0) + turn * TILE_GROUP, (uint)t.last_unit);
		const ushort row = (ushort)((uint)per_row * index >> 15);
		const uint x = min((uint)(index - row * t.units_per_row) * 16, (uint)t.last_x);
		to[turn] = t.offset[DEST] + t.row_pitch[DEST] * row + x;
		values[turn] = LOAD_16(source + (t.offset[SOURCE] + t.row_pitch[SOURCE] * row + x));
	}
	FOR_EACH(turn, 2) STORE_16(dest + to[turn], values[turn]);
}

// If all tiles are small and flat. It needs few registers, so that on Alchemist one thread takes a whole tile.
TILE_KERNEL copy_small_tiles(
    const __global uchar* restrict source, __global uchar* restrict dest, const __global uint8* restrict tiles) {
	copy_small_tile(source, dest, fetch_tile(tiles));
}

// Divides by multiplying with a reciprocal, which is 2^31 over the divisor and rounded up.
static inline uint divide(const uint value, const uint reciprocal) { return mul_hi(2 * value, reciprocal); }

#define COPY_TILE(unit)                                                                                                \
	for(uint first = (uint)get_local_id(0); first <= t.last_unit; first += 4 * TILE_GROUP) {                           \
		unit_##unit values[4];                                                                                         \
		uint to[4];                                                                                                    \
		FOR_EACH(turn, 4) {                                                                                            \
			const ushort index = (ushort)min(first + turn * TILE_GROUP, (uint)t.last_unit);                            \
			const ushort row = (ushort)divide(index, t.per_row), slice = (ushort)divide(index, t.per_slice);           \
			const uint x = min((uint)(index - row * t.units_per_row) * unit, (uint)t.last_x);                          \
			const uint from = t.offset[SOURCE] + t.row_pitch[SOURCE] * row + gap[SOURCE] * slice + x;                  \
			to[turn] = t.offset[DEST] + t.row_pitch[DEST] * row + gap[DEST] * slice + x;                               \
			values[turn] = LOAD_##unit(source + from);                                                                 \
		}                                                                                                              \
		FOR_EACH(turn, 4) {                                                                                            \
			if(first + turn * TILE_GROUP <= t.last_unit) STORE_##unit(dest + to[turn], values[turn]);                  \
		}                                                                                                              \
	}

// `gaps` has a `SliceGaps` of tiles.rs for each tile. Only tiles of several slices read theirs.
TILE_KERNEL copy_tiles(const __global uchar* restrict source, __global uchar* restrict dest,
    const __global uint8* restrict tiles, const __global ulong* restrict gaps) {
	const tile t = fetch_tile(tiles);
	const ulong both_gaps = t.per_slice == 0 ? 0 : gaps[(uint)get_group_id(0)];
	const uint gap[2] = {(uint)both_gaps, (uint)(both_gaps >> 32)};
	if(t.kind == SMALL_AND_FLAT) {
		copy_small_tile(source, dest, t);
	} else if(t.kind == 16) {
		COPY_TILE(16)
	} else if(t.kind == 4) {
		COPY_TILE(4)
	} else {
		COPY_TILE(1)
	}
}
