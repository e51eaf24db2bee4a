// Writes a PNG with a palette and no compression, which spares the example a dependency.
#pragma once

#include <array>
#include <cstdint>
#include <fstream>
#include <stdexcept>
#include <string>
#include <vector>

namespace png {

using bytes = std::vector<uint8_t>;

inline void append_big_endian(bytes& out, const uint32_t value) {
	for(const int shift : {24, 16, 8, 0}) {
		out.push_back(static_cast<uint8_t>(value >> shift));
	}
}

inline void append_chunk(bytes& file, const std::string& type, const bytes& data) {
	append_big_endian(file, static_cast<uint32_t>(data.size()));
	const size_t start = file.size();
	file.insert(file.end(), type.begin(), type.end());
	file.insert(file.end(), data.begin(), data.end());
	uint32_t crc = ~0U;
	for(size_t index = start; index < file.size(); ++index) {
		crc ^= file[index];
		for(int bit = 0; bit < 8; ++bit) {
			crc = (crc >> 1) ^ ((crc & 1) * 0xedb88320U);
		}
	}
	append_big_endian(file, ~crc);
}

/// `pixels` is a square of indices into `palette`, which holds red, green and blue for each.
inline void write(const std::string& path, const uint16_t side, const bytes& pixels, const bytes& palette) {
	bytes header;
	append_big_endian(header, side);
	append_big_endian(header, side);
	header.insert(header.end(), {8 /* bits */, 3 /* with palette */, 0, 0, 0});

	// A zlib stream with one stored block per row. Each row starts with its filter, none.
	bytes stream{0x78, 0x01};
	std::array<uint32_t, 2> adler{1, 0};
	for(size_t row = 0; row < side; ++row) {
		const uint32_t length = side + 1U;
		for(const uint32_t field : {row + 1 == side ? 1U : 0U, length, length >> 8, ~length, ~length >> 8}) {
			stream.push_back(static_cast<uint8_t>(field));
		}
		for(size_t column = 0; column < length; ++column) {
			stream.push_back(column == 0 ? 0 : pixels[row * side + column - 1]);
			adler[0] = (adler[0] + stream.back()) % 65521;
			adler[1] = (adler[1] + adler[0]) % 65521;
		}
	}
	append_big_endian(stream, adler[1] << 16 | adler[0]);

	bytes file{0x89, 'P', 'N', 'G', '\r', '\n', 0x1a, '\n'};
	append_chunk(file, "IHDR", header);
	append_chunk(file, "PLTE", palette);
	append_chunk(file, "IDAT", stream);
	append_chunk(file, "IEND", {});
	std::ofstream out(path, std::ios::binary);
	if(!out.write(reinterpret_cast<const char*>(file.data()), static_cast<std::streamsize>(file.size())).flush()) {
		throw std::runtime_error("cannot write " + path);
	}
}

} // namespace png
