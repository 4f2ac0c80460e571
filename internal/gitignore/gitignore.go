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
	"sync"
)

// How many bytes of each file are read.
const (
	MaxIgnoreFile = 1 << 20
	MaxIndex      = 64 << 20
	maxSetting    = 64 << 10
)

// Files is the file system. Its paths are absolute and clean, and a file that
// cannot be read is empty.
type Files interface {
	Exists(path string) bool
	// Bytes returns the start of a file.
	Bytes(path string, limit int64) []byte
	// Text does too, in UTF-8 and with no byte order mark.
	Text(path string, limit int64) string
}

// Rules are those in force in one directory. The nil value ignores nothing.
type Rules struct {
	files   Files
	sources []source // the weakest first
	repo    *repository

	// allIgnored is set within an ignored directory. Only what is tracked counts there.
	allIgnored bool
}

// A source is the patterns of one file.
type source struct {
	prefix   string // the directory that they are relative to, with its slash
	patterns []pattern
}

type repository struct {
	prefix  string
	tracked func() index // read only once a pattern has matched
}

// For returns the rules for a search of dir, which lies in top or is top. The
// search was asked for by name, so nothing is ignored if all of dir would be.
func For(files Files, top, dir string) *Rules {
	rules := (&Rules{files: files}).Enter(top, nil)
	at := top
	for name := range strings.SplitSeq(strings.TrimPrefix(dir, top), "/") {
		if name != "" {
			at = filepath.Join(at, name)
			rules = rules.Enter(at, nil)
		}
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
	return &inner
}

func (r *Rules) add(prefix, file string) {
	patterns := parse(r.files.Text(file, MaxIgnoreFile))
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

	tracked := sync.OnceValue(func() index {
		hashSize := 20
		if sha256Setting.MatchString(r.files.Text(commonDir+"/config", maxSetting)) {
			hashSize = 32
		}
		return parseIndex(r.files.Bytes(gitDir+"/index", MaxIndex), hashSize)
	})
	rules := Rules{files: r.files, repo: &repository{withSlash(dir), tracked}}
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
	return r.repo == nil || !r.repo.tracked().has(strings.TrimPrefix(path, r.repo.prefix), isDir)
}

// excludes applies the patterns alone. The last one that matches decides.
func (r *Rules) excludes(path string, isDir bool) bool {
	if r.allIgnored {
		return true
	}
	name := filepath.Base(path)
	for _, s := range slices.Backward(r.sources) {
		relative := strings.TrimPrefix(path, s.prefix)
		for i := len(s.patterns) - 1; i >= 0; i-- {
			if s.patterns[i].matches(relative, name, isDir) {
				return !s.patterns[i].negated
			}
		}
	}
	return false
}

func withSlash(dir string) string { return strings.TrimSuffix(dir, "/") + "/" }
