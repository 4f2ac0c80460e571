package sandboxtest

import (
	"path"
	"regexp"
	"slices"
	"strings"
)

// The suite also runs unisolated and as root, so a path that comes from the guest under test
// is checked before a command changes anything there.

// isolatedDirs are the folders of an isolated sandbox, as it sees them.
var isolatedDirs = []string{"/workspace", "/home/agent", "/tmp", "/run/wakeful", "/run/wakeful/run"}

var plainPath = regexp.MustCompile(`^(/[^/'\n]+)+$`)

// owns reports whether dir is safe to quote and belongs to a sandbox: it is in
// a folder named by the id, or is the sandbox's own if that is isolated.
func owns(id string, isolated bool, dir string) bool {
	return plainPath.MatchString(dir) && path.Clean(dir) == dir &&
		(strings.Contains(dir, "/"+id+"/") || isolated && slices.Contains(isolatedDirs, dir))
}

// own returns dir quoted for bash, or ends the test if it is not the sandbox's.
func (b *box) own(dir string) string {
	b.Helper()
	if !owns(b.spec.ID, b.isolated, dir) {
		b.Fatalf("%q is not a folder of this sandbox, so the test leaves it alone", dir)
	}
	return "'" + dir + "'"
}

// guestFolder returns, quoted, the guest's own folder, given a file that should be in its
// subfolder of that name.
func (b *box) guestFolder(file, name string) string {
	b.Helper()
	if path.Clean(file) != file || path.Base(path.Dir(file)) != name {
		b.Fatalf("%q is not in the guest's folder %q, so the test leaves it alone", file, name)
	}
	return b.own(path.Dir(path.Dir(file)))
}

// line returns what a command prints, without its last newline.
func (b *box) line(command string) string {
	b.Helper()
	return strings.TrimSuffix(b.bash(command).succeeds().text(), "\n")
}

// checkWorkdir makes sure that relative paths lead into the sandbox.
func (b *box) checkWorkdir() {
	b.Helper()
	dir := b.as("preflight", "").line("pwd -P")
	b.isolated = dir == isolatedDirs[0]
	b.own(dir)
}
