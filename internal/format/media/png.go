package media

import (
	"encoding/binary"
	"hash/crc32"
	"image/png"
	"slices"
)

const errChecksum = png.FormatError("invalid checksum")

// repairPNG leaves out optional chunks with a wrong checksum, as viewers do and Go's decoder
// does not. The image of MCP's reference server has such a chunk.
func repairPNG(data []byte) []byte {
	const signature, framing, optional = 8, 12, 0x20
	mended, rest := slices.Clone(data[:signature]), data[signature:]
	for len(rest) >= framing && uint64(binary.BigEndian.Uint32(rest)) <= uint64(len(rest)-framing) {
		chunk := rest[:framing+int(binary.BigEndian.Uint32(rest))]
		rest = rest[len(chunk):]
		body, sum := chunk[4:len(chunk)-4], chunk[len(chunk)-4:]
		if body[0]&optional == 0 || crc32.ChecksumIEEE(body) == binary.BigEndian.Uint32(sum) {
			mended = append(mended, chunk...)
		}
	}
	return append(mended, rest...)
}
