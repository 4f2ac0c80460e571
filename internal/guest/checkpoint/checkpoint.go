// Package checkpoint saves a folder as a tree of blobs, and restores it.
//
// A [Workdir] is the guest's side, which has the files. It works through file descriptors
// and follows no symlink, so it stays within the folder whatever changes meanwhile. It sends
// only what the last tree, called the base, lacks. [Receiver], [Stream], [Walk] and
// [Verifier] are the server's side, which has the blobs and never touches a file. Neither
// side trusts the other, and neither side's memory grows with the workdir.
//
// A [Pair] saves a sandbox's workdir and its home folder as one checkpoint.
package checkpoint

import (
	"fmt"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/sandbox"
)

// Limits on any workdir.
const (
	maxEntries = 1_000_000
	maxDepth   = 256 // folders within folders
)

// ErrTooLarge means that a workdir is over its size limit.
var ErrTooLarge = sandbox.ErrTooLarge

var errTooDeep = fmt.Errorf("%w: its folders nest more than %d deep", ErrTooLarge, maxDepth)

// A Summary describes a saved tree.
type Summary struct {
	Root  blob.Hash
	Files int64 // entries of every kind
	Bytes int64 // the sum of the sizes of symlinks and files, however many names each has
}

// entriesWithin allows an entry for each KiB, since empty files take room too.
func entriesWithin(limit int64) int64 { return min(max(limit>>10, 1<<10), maxEntries) }

// check fails if the workdir is over a limit in bytes.
func (s Summary) check(limit int64) error {
	if s.Bytes > limit {
		return fmt.Errorf("%w: it holds %s, and the limit is %s", ErrTooLarge, Size(s.Bytes), Size(limit))
	}
	if most := entriesWithin(limit); s.Files > most {
		return fmt.Errorf("%w: it holds at least %d files and folders, and the limit is %d", ErrTooLarge, s.Files, most)
	}
	return nil
}

// count adds an entry. Sparse files can be large enough to overflow a sum.
func (s *Summary) count(size int64) {
	s.Files++
	s.Bytes = min(s.Bytes+min(size, maxSize), maxSize)
}

// plus returns the totals of two trees.
func (s Summary) plus(other Summary) Summary {
	return Summary{Files: s.Files + other.Files, Bytes: s.Bytes + other.Bytes}
}

// Size formats a number of bytes for people to read.
func Size(bytes int64) string {
	for i, unit := range []string{"GiB", "MiB", "KiB"} {
		if one := int64(1) << (30 - 10*i); bytes >= one {
			return fmt.Sprintf("%.5g %s", float64(bytes)/float64(one), unit)
		}
	}
	return fmt.Sprintf("%d bytes", bytes)
}
