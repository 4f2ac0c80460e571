// Package gitignore tells which files git ignores: those that a .gitignore or
// .git/info/exclude matches, and that the repository does not track.
//
// It reads git's files itself. A sandbox may have no git, and running git would
// let a repository's settings start programs from a read-only tool. A folder
// need not be a repository for its .gitignore to count.
package gitignore

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// How many bytes of each file are read.
const (
	maxIndex   = 64 << 20
	maxSetting = 64 << 10
)

// Limits on the ignore files of a directory and of those above it, together. Past either,
// nothing in the directory is ignored: applying only some of the patterns could hide a file
// that a later pattern brings back.
const (
	maxIgnoreBytes = 256 << 10
	maxPatterns    = 10_000
)

// Files is the file system. Its paths are absolute and clean, and a file that
// cannot be read is empty.
type Files interface {
	Exists(path string) bool
	// Bytes returns the start of a file.
	Bytes(path string, limit int64) []byte
	// Text returns the start of a file, in UTF-8 and with no byte order mark.
	Text(path string, limit int64) string
}

// Rules are the ignore rules in force in one directory. The nil value ignores nothing. The
// rules of one search are not safe for concurrent use.
type Rules struct {
	files   Files
	sources []source // the weakest first
	repo    *repository
	indexes *indexCache

	bytes, patterns int // counted against the limits

	// allIgnored is set within an ignored directory. Only what is tracked counts there.
	allIgnored bool
}

// A source is the patterns of one file.
type source struct {
	prefix   string // the directory that they are relative to, with its slash
	patterns []pattern
}

type repository struct {
	prefix    string
	readIndex func() index // called only once a pattern has matched
}

// For returns the rules for a search of dir, which lies in top or is top. The caller asked for
// dir by name, so nothing is ignored if all of dir would be.
func For(files Files, top, dir string) *Rules {
	rules := (&Rules{files: files, indexes: &indexCache{}}).Enter(top, nil)
	at := top
	for name := range strings.SplitSeq(strings.TrimPrefix(dir, top), "/") {
		if name != "" {
			at = filepath.Join(at, name)
			rules = rules.Enter(at, nil)
		}
	}
	if rules == nil {
		return nil
	}
	// No file has this name, so only a pattern such as "*" or "build/*" matches it.
	const anyName = "\x00"
	isRepoRoot := rules.repo != nil && rules.repo.prefix == withSlash(dir)
	if !isRepoRoot && rules.excludes(withSlash(dir)+anyName, false) {
		return nil
	}
	return rules
}

// Enter returns the rules for a directory within the receiver's. If mayHold is
// not nil, it saves looking for files that the directory does not hold.
func (r *Rules) Enter(dir string, mayHold func(name string) bool) *Rules {
	if r == nil {
		return nil
	}
	prefix := withSlash(dir)
	holds := func(name string) bool { return (mayHold == nil || mayHold(name)) && r.files.Exists(prefix+name) }
	inner := *r
	inner.allIgnored = r.excludes(dir, true)
	if holds(".git") {
		inner = r.openRepository(dir)
	}
	if holds(".gitignore") {
		inner.add(prefix, prefix+".gitignore")
	}
	if inner.bytes > maxIgnoreBytes || inner.patterns > maxPatterns {
		return nil
	}
	return &inner
}

func (r *Rules) add(prefix, file string) {
	// The text of a file in UTF-32 can be as little as a quarter of its size.
	text := r.files.Text(file, 4*(maxIgnoreBytes+2))
	r.bytes += len(text)
	if r.bytes > maxIgnoreBytes {
		return
	}
	patterns := parse(text)
	r.patterns += len(patterns)
	r.sources = append(slices.Clip(r.sources), source{prefix, patterns})
}

var sha256Setting = regexp.MustCompile(`(?im)^\s*objectformat\s*=\s*sha256`)

// openRepository starts afresh, since no rule reaches into another repository.
func (r *Rules) openRepository(dir string) Rules {
	// In a submodule or a linked work tree, files say where the rest is.
	gitDir := filepath.Join(dir, ".git")
	if target, isLink := strings.CutPrefix(r.files.Text(gitDir, maxSetting), "gitdir:"); isLink {
		gitDir = follow(dir, target)
	}
	commonDir := follow(gitDir, r.files.Text(gitDir+"/commondir", maxSetting))

	readIndex := func() index {
		hashSize := 20
		if sha256Setting.MatchString(r.files.Text(commonDir+"/config", maxSetting)) {
			hashSize = 32
		}
		return parseIndex(r.files.Bytes(gitDir+"/index", maxIndex), hashSize)
	}
	rules := *r
	rules.sources = nil
	rules.allIgnored = false
	rules.repo = &repository{withSlash(dir), readIndex}
	rules.add(withSlash(dir), commonDir+"/info/exclude")
	return rules
}

func follow(from, target string) string {
	target = strings.TrimSpace(target)
	if filepath.IsAbs(target) {
		return filepath.Clean(target)
	}
	return filepath.Join(from, target)
}

// Ignores reports whether git ignores an entry of the rules' directory. It does
// not ignore a directory that holds a tracked file.
func (r *Rules) Ignores(path string, isDir bool) bool {
	if r == nil || !r.excludes(path, isDir) {
		return false
	}
	return r.repo == nil || !r.indexes.get(r.repo).has(strings.TrimPrefix(path, r.repo.prefix), isDir)
}

// excludes applies the patterns alone. The last one that matches decides.
func (r *Rules) excludes(path string, isDir bool) bool {
	if r.allIgnored {
		return true
	}
	name := filepath.Base(path)
	for _, s := range slices.Backward(r.sources) {
		relative := strings.TrimPrefix(path, s.prefix)
		for i := range slices.Backward(s.patterns) {
			if s.patterns[i].matches(relative, name, isDir) {
				return !s.patterns[i].negated
			}
		}
	}
	return false
}

func withSlash(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }
