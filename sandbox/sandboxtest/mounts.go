package sandboxtest

import (
	"crypto/sha256"
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/mnt"
	"github.com/wakeful/wakeful/sandbox"
)

// RunMounts tests what needs more of a provider than [Run] does: that /mnt/user is a
// second mount of the workdir, and that commands cannot write to a read-only mount.
func RunMounts(t *testing.T, provider sandbox.Provider) {
	for _, test := range mountTests {
		t.Run(test.name, func(t *testing.T) { test.run(newBox(t, provider)) })
	}
}

var mountTests = []test{
	{"the folder user is the workspace, and lasts with it", func(b *box) {
		store := b.begin()
		b.write("/mnt/user/a/one", "1\n")
		b.prints("echo 2 >two; stat -c %F /mnt/user; grep -r . /mnt/user | sort", "directory\n/mnt/user/a/one:1\n/mnt/user/two:2\n")
		root := b.save(blob.Hash{}, store)
		b.replace()
		b.restore(root, store)
		b.prints("cat /mnt/user/a/one /mnt/user/two", "1\n2\n")
	}},
	{"a search that skips links finds mounted files", func(b *box) {
		b.spec.Mounts = []sandbox.Mount{{Name: mnt.Uploads}, {Name: mnt.UserData}}
		b.replace()
		for _, path := range []string{"/mnt/user-data/cases/a", "/mnt/user/b", "/workspace/in/c", "/tmp/d"} {
			b.mount(path, "needle\n")
		}
		const folders = " /mnt/user-data /workspace /tmp"
		const all = "/mnt/user-data/cases/a\n/workspace/b\n/workspace/in/c\n/tmp/d\n"
		b.prints("for d in"+folders+"; do grep -rl needle $d | sort; done", all)
		b.bash("echo x >/mnt/user-data/cases/a").fails("Read-only")
		b.bash("echo x >in/c").fails("denied")

		// A copy is updated with its file, but a command's replacement for a copy stays.
		b.prints("rm b; echo mine >b", "")
		b.mount("/workspace/in/c", "newer\n")
		b.prints("cat in/c", "newer\n")
		for _, path := range []string{"/mnt/user-data/cases/a", "/mnt/user/b", "/workspace/in/c"} {
			b.place(mnt.Change{Path: path[1:], Was: "any"}, "")
		}
		b.prints("grep -r . /mnt/user-data /workspace", "/workspace/b:mine\n")
	}},
	{"an edit of a mounted file's copy stays, even if it keeps the file's time", func(b *box) {
		b.spec.Mounts = []sandbox.Mount{{Name: mnt.Uploads}}
		b.replace()
		store := b.begin()
		for _, path := range []string{"/workspace/edited", "/workspace/untouched"} {
			b.mount(path, "one\n")
		}
		b.prints("echo own >new; touch -r edited new; mv -f new edited", "")
		root := b.save(blob.Hash{}, store)
		b.replace()
		b.restore(root, store)

		// The new sandbox has no record of either copy.
		b.mount("/workspace/edited", "one\n")
		b.mount("/workspace/untouched", "two\n")
		b.prints("cat edited untouched", "own\ntwo\n")
		// Python and rsync take a file of the same size and time for unchanged.
		b.prints("stat -c %Y edited untouched | uniq | wc -l", "2\n")
		for _, path := range []string{"workspace/edited", "workspace/untouched"} {
			b.place(mnt.Change{Path: path, Was: "any"}, "")
		}
		b.prints("ls", "edited\n")
	}},
}

// mount gives the sandbox an upload that is also copied to path.
func (b *box) mount(path, content string) {
	b.Helper()
	change := upload(path[1:], content)
	change.Link = path
	change.Copy = true
	b.place(change, content)
}

// upload returns the change that puts a file into a mount.
func upload(name, content string) mnt.Change {
	return mnt.Change{Path: name, Hash: fmt.Sprintf("%x", sha256.Sum256([]byte(content))), Size: int64(len(content))}
}

func (b *box) place(change mnt.Change, content string) {
	b.Helper()
	open := func(mnt.Change) (io.Reader, error) { return strings.NewReader(content), nil }
	problems, err := b.link().Place(b.ctx, mnt.Uploads, []mnt.Change{change}, open)
	if err != nil || len(problems) > 0 {
		b.Fatalf("Place: %q, %v", problems, err)
	}
}
