package gitignore

import (
	"bytes"
	"encoding/binary"
	"slices"
	"strings"
)

// maxPathBytes bounds the paths that a search holds. Version 4 of the index leaves out what a
// path shares with the previous path, so the paths can be far larger than the file.
const maxPathBytes = maxIndex

// An indexCache holds the indexes that a search has read. It forgets them when it
// is full, however many repositories lie within each other.
type indexCache struct {
	byRepo    map[*repository]index
	pathBytes int
}

func (c *indexCache) get(repo *repository) index {
	if paths, found := c.byRepo[repo]; found {
		return paths
	}
	if c.byRepo == nil || c.pathBytes >= maxPathBytes {
		*c = indexCache{byRepo: map[*repository]index{}}
	}
	paths := repo.readIndex()
	c.byRepo[repo] = paths
	const stringHeader = 16
	for _, path := range paths {
		c.pathBytes += len(path) + stringHeader
	}
	return paths
}

// An index is the sorted paths that a repository tracks.
type index []string

// has reports whether a file is tracked, or any file in a directory.
func (x index) has(path string, isDir bool) bool {
	if _, found := slices.BinarySearch(x, path); found || !isDir {
		return found // a submodule is a directory with an entry of its own
	}
	i, _ := slices.BinarySearch(x, path+"/")
	return i < len(x) && strings.HasPrefix(x[i], path+"/")
}

// parseIndex reads versions 2 to 4 of gitformat-index(5). For a file that is truncated or
// damaged, it returns the paths before that point.
func parseIndex(data []byte, hashSize int) index {
	const (
		headerSize   = 12
		statSize     = 40
		extendedFlag = 0x4000
	)
	if len(data) < headerSize || string(data[:4]) != "DIRC" {
		return nil
	}
	version := binary.BigEndian.Uint32(data[4:])
	entries := binary.BigEndian.Uint32(data[8:])
	data = data[headerSize:]

	var paths index
	var previous string
	for total := 0; uint32(len(paths)) < entries && total < maxPathBytes; total += len(previous) {
		at := statSize + hashSize + 2
		if len(data) < at+2 {
			break
		}
		if binary.BigEndian.Uint16(data[at-2:])&extendedFlag != 0 {
			at += 2
		}
		shared := ""
		if version == 4 {
			dropped, size := offsetVarint(data[at:])
			shared = previous[:len(previous)-min(dropped, len(previous))]
			at += size
		}
		length := bytes.IndexByte(data[at:], 0)
		if length < 0 {
			break
		}
		previous = shared + string(data[at:at+length])
		paths = append(paths, previous)
		at += length + 1
		if version < 4 {
			at = (at + 7) / 8 * 8
		}
		data = data[min(at, len(data)):]
	}
	return paths
}

// offsetVarint reads a number in git's own encoding, of as many bytes as a
// path's length can need.
func offsetVarint(data []byte) (value, size int) {
	for _, b := range data[:min(len(data), 3)] {
		size++
		value += int(b & 0x7f)
		if b < 0x80 {
			break
		}
		value = (value + 1) << 7
	}
	return value, size
}
