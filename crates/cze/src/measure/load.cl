// Keeps the execution units busy, and leaves the memory alone. After a change, run `./dev kernel`.
__kernel void occupy(__global uint* sink, const uint turns) {
	uint value = (uint)get_local_id(0);
	for(uint turn = 0; turn < turns; ++turn) {
		value = (value ^ value >> 7) * 2654435761u + turn;
	}
	if(value == 0xffffffffu) *sink = value;
}
