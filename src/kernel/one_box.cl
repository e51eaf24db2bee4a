// The entry points for one box that spans under 4 GiB. src/plan/one_box.rs works out their arguments.
//
// The box is cut into 4 or 8 parts of one shape, which may overlap. The work-items cover the first part, one unit each.
// Each loads its unit of every part before it stores any, so that the loads are in flight together.

#define BOX_GROUP 64
#define BOX_KERNEL __kernel __attribute__((reqd_work_group_size(BOX_GROUP, 1, 1))) void

// The fields are those of `Parts` in one_box.rs.
typedef struct {
	uint row_pitch[2];
	uint slice_pitch[2];
	uint step[2];
	uint last[2];
	uint width, rows;
	uint x_bits, x_mask;
} parts;

// A work-item's place in the first part: its byte in the row, and that row's offset on each side.
typedef struct {
	bool is_inside;
	uint x;
	uint row[2];
} spot;

// The low bits of the local id count along a row, and the others count rows. A work-group lies in one slice.
static inline spot find_spot(const parts p, const uint unit) {
	const uint id = (uint)get_local_id(0);
	const uint x = (((uint)get_group_id(0) << p.x_bits) + (id & p.x_mask)) * unit;
	const uint y = ((uint)get_group_id(1) * BOX_GROUP + id) >> p.x_bits, z = (uint)get_group_id(2);
	spot at;
	at.is_inside = (x < p.width) & (y < p.rows);
	at.x = x;
	FOR_EACH(side, 2) at.row[side] = z * p.slice_pitch[side] + y * p.row_pitch[side];
	return at;
}

// From the first part to another.
static inline ulong distance_to(const parts p, const uint part, const uint count, const uint side) {
	return part == count - 1 ? p.last[side] : part * (ulong)p.step[side];
}

// For a box whose addresses and pitches are aligned as its unit needs. A row's last unit moves back to end with the row.
#define ALIGNED_KERNEL(name, unit, count)                                                                              \
	BOX_KERNEL name(const __global uchar* restrict source, __global uchar* restrict dest, const parts p) {             \
		const spot at = find_spot(p, unit);                                                                            \
		if(!at.is_inside) return;                                                                                      \
		const uint x = unit == 16 ? min(at.x, p.width - unit) : at.x;                                                  \
		source += at.row[SOURCE] + x;                                                                                  \
		dest += at.row[DEST] + x;                                                                                      \
		unit_##unit values[count];                                                                                     \
		FOR_EACH(part, count) values[part] = LOAD_##unit(source + distance_to(p, part, count, SOURCE));                \
		FOR_EACH(part, count) STORE_##unit(dest + distance_to(p, part, count, DEST), values[part]);                    \
	}

ALIGNED_KERNEL(copy_vectors, 16, 8)
ALIGNED_KERNEL(copy_words, 4, 4)
ALIGNED_KERNEL(copy_bytes, 1, 4)

// Bytes `skew` to `skew + 3` of two words. It rotates by 24 * skew, since compiler 2.40.14 drops the sign of -8 * skew.
static inline uint join(const uint low, const uint high, const uint skew) {
	return bitselect(rotate(high, 24 * skew), rotate(low, 24 * skew), ~0u >> 8 * skew);
}

#define SKEWED_PARTS 4

// For rows of 128 bytes or more, however they are aligned. A work-item fills four aligned words of the destination from
// five of the source. The parts lie whole words apart, so all are skewed alike.
BOX_KERNEL copy_skewed(const __global uchar* restrict source, __global uchar* restrict dest, const parts p) {
	const spot at = find_spot(p, 16);
	if(!at.is_inside) return;
	const uint head = -((uint)(ulong)dest + at.row[DEST]) & 3;
	const uint x = head + min(at.x, ((p.width - head) & ~3u) - 16);
	const uint lead = (uint)(ulong)source & 3, first = lead + at.row[SOURCE] + x, skew = first & 3;
	const __global uchar* const from = source - lead + (first - skew);
	// With no skew, the fifth word is not needed and may lie past the row.
	const __global uchar* const fifth_from = source - lead + ((first + 15) & ~3u);
	uint4 four[SKEWED_PARTS];
	uint fifth[SKEWED_PARTS];
	FOR_EACH(part, SKEWED_PARTS) four[part] = LOAD_16(from + distance_to(p, part, SKEWED_PARTS, SOURCE));
	FOR_EACH(part, SKEWED_PARTS) fifth[part] = LOAD_4(fifth_from + distance_to(p, part, SKEWED_PARTS, SOURCE));
	FOR_EACH(part, SKEWED_PARTS) {
		uint4 joined;
		joined.x = join(four[part].x, four[part].y, skew);
		joined.y = join(four[part].y, four[part].z, skew);
		joined.z = join(four[part].z, four[part].w, skew);
		joined.w = join(four[part].w, fifth[part], skew);
		STORE_16(dest + (at.row[DEST] + x) + distance_to(p, part, SKEWED_PARTS, DEST), joined);
	}
	// The first eight work-items of a row also copy its first four bytes and its last four.
	if(at.x < 8 * 16) {
		const uint end = at.x / 16 + (at.x < 4 * 16 ? 0 : p.width - 8);
		source += at.row[SOURCE] + end;
		dest += at.row[DEST] + end;
		uchar bytes[SKEWED_PARTS];
		FOR_EACH(part, SKEWED_PARTS) bytes[part] = source[distance_to(p, part, SKEWED_PARTS, SOURCE)];
		FOR_EACH(part, SKEWED_PARTS) dest[distance_to(p, part, SKEWED_PARTS, DEST)] = bytes[part];
	}
}
