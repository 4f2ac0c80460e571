package sandboxtest

import (
	"bytes"
	"encoding/base64"
	"image"
	"image/png"
	"strings"

	"github.com/wakeful/wakeful/model"
)

func (b *box) write(path, content string) {
	b.Helper()
	b.use("write", args{"file_path": path, "content": content}).succeeds()
}

// readMedia reads a file of any bytes, and returns those that come back.
func (b *box) readMedia(data []byte, kind model.BlockType, mediaType string) []byte {
	b.Helper()
	b.write("encoded", base64.StdEncoding.EncodeToString(data))
	b.prints("base64 -d encoded >media", "")
	block := b.use("read", args{"file_path": "media"}).succeeds().Content[0]
	if block.Type != kind || block.Source.MediaType != mediaType {
		b.Fatalf("got %.200v, want %s of type %s", block, kind, mediaType)
	}
	data, err := base64.StdEncoding.DecodeString(block.Source.Data)
	if err != nil {
		b.Fatal(err)
	}
	return data
}

var fileTests = []test{
	{"write and read", func(b *box) {
		b.prints("cd /", "")
		b.write("a/b c/é.txt", "one\ntwo\nthree")
		b.use("read", args{"file_path": "a/b c/é.txt"}).is("one\ntwo\nthree")
		b.use("read", args{"file_path": "a/b c/é.txt", "view_range": []int{2, 2}}).is("two\n")
		b.use("read", args{"file_path": "a/b c/é.txt", "view_range": []int{2, -1}}).is("two\nthree")
		b.use("read", args{"file_path": "a/b c/é.txt", "view_range": []int{4, 9}}).fails("3 lines")
		b.use("read", args{"file_path": "absent"}).fails("does not exist")
		b.use("read", args{"file_path": "a"}).fails("directory")
		b.write("a/b c/é.txt", "")
		b.prints(`cd -- "$OLDPWD"; cat a/*/*`, "")
	}},
	{"a tilde is the home folder", func(b *box) {
		b.own(b.line("echo ~"))
		b.write("~/note.txt", "one\n")
		b.prints("cat ~/note.txt; ls", "one\n")
		b.use("grep", args{"pattern": "one", "path": "~"}).succeeds("/note.txt:1:one")
		b.use("glob", args{"pattern": "~/*.txt"}).succeeds("/note.txt")
		b.write("./~/a", "")
		b.write("~b", "")
		b.prints("ls -d ./~/a ./~b", "./~/a\n./~b\n")
	}},
	{"write keeps modes and links", func(b *box) {
		b.prints("echo a long first version >file; chmod 751 file; ln -s file link; ln -s new/file dangling", "")
		b.write("link", "short\n")
		b.write("dangling", "made\n")
		b.prints("stat -c %a file; cat file new/file; readlink link", "751\nshort\nmade\nfile\n")
	}},
	{"a long file says how to go on", func(b *box) {
		b.prints("seq 100000 >file", "")
		b.use("read", args{"file_path": "file"}).succeeds("\n18517\n[", "view_range [18518, 0]").begins("1\n2\n")
		b.use("read", args{"file_path": "file", "view_range": []int{18518, 0}}).begins("18518\n")
	}},
	{"images, PDFs and other binaries", func(b *box) {
		var wide bytes.Buffer
		if err := png.Encode(&wide, image.NewGray(image.Rect(0, 0, 9000, 90))); err != nil {
			b.Fatal(err)
		}
		cfg, err := png.DecodeConfig(bytes.NewReader(b.readMedia(wide.Bytes(), model.Image, "image/png")))
		if err != nil || cfg.Width != 2000 || cfg.Height != 20 {
			b.Errorf("got %dx%d, %v; want 2000x20", cfg.Width, cfg.Height, err)
		}
		const pdf = "%PDF-1.4\n\xe2\x00\n%%EOF\n"
		if got := b.readMedia([]byte(pdf), model.Document, "application/pdf"); string(got) != pdf {
			b.Errorf("got %q, want %q", got, pdf)
		}
		b.prints(`truncate -s 10M media; printf 'a\0b' >binary`, "")
		b.use("read", args{"file_path": "media"}).succeeds()
		b.prints("echo >>media", "")
		b.use("read", args{"file_path": "media"}).fails("10 MiB")
		b.use("read", args{"file_path": "binary"}).fails("binary file", "bash")
	}},
	{"edit", func(b *box) {
		b.write("file", "a b a\n")
		b.use("edit", args{"file_path": "file", "old_string": "a", "new_string": "c"}).fails("2 times")
		b.use("edit", args{"file_path": "file", "old_string": "z", "new_string": "c"}).fails("not found")
		b.use("edit", args{"file_path": "file", "old_string": " b", "new_string": ""}).succeeds()
		b.use("edit", args{"file_path": "file", "old_string": "a", "new_string": "aa", "replace_all": true}).succeeds("2 occurrences")
		b.prints("cat file", "aa aa\n")
	}},
	{"edit keeps line endings and every other byte", func(b *box) {
		b.prints(`printf '\357\273\277one\r\ntwo\r\nthree\n\377\r\n' >file`, "")
		b.use("edit", args{"file_path": "file", "old_string": "one\ntwo", "new_string": "1\n2\n2.5"}).succeeds()
		b.prints("base64 file", base64.StdEncoding.EncodeToString([]byte("\uFEFF1\r\n2\r\n2.5\r\nthree\n\xff\r\n"))+"\n")
	}},
	{"glob", func(b *box) {
		b.prints(`mkdir -p src/deep .git; ln -s .. src/loop; touch .git/x.go notes.txt
			touch -d 2001-01-01 a.go; touch -d 2003-01-01 src/deep/b.go; touch -d 2002-01-01 src/.c.go`, "")
		b.use("glob", args{"pattern": "**/*.go"}).is("src/deep/b.go\nsrc/.c.go\na.go\n")
		b.use("glob", args{"pattern": "./*.{go,txt}"}).is("notes.txt\na.go\n")
		b.use("glob", args{"pattern": "*/*.go", "path": "src"}).is("src/deep/b.go\n")
		b.use("glob", args{"pattern": "src/*/"}).is("src/deep/\n")
		b.use("glob", args{"pattern": strings.TrimSpace(b.bash("pwd").text()) + "/*.go"}).is("a.go\n")
		b.use("glob", args{"pattern": "absent/*"}).is("No matches.")
		b.use("glob", args{"pattern": "*", "path": "absent"}).fails("absent")
		b.prints("mkdir many; touch -d 2001-01-01 many/{1..2500}; touch many/777", "")
		b.use("glob", args{"pattern": "many/*"}).succeeds("1000 of 2500").begins("many/777\n")
	}},
	{"grep", func(b *box) {
		b.prints(`mkdir src .git; mkfifo pipe; echo needle >.git/x; printf 'needle\0' >binary
			printf 'hay\r\na needle\r\n' >a.txt; printf Needles >src/b.txt`, "")
		b.use("grep", args{"pattern": "(?i)needles?$"}).is("a.txt:2:a needle\nsrc/b.txt:1:Needles\n")
		b.use("grep", args{"pattern": "e", "path": "src"}).is("src/b.txt:1:Needles\n")
		b.use("grep", args{"pattern": "^h", "path": "a.txt"}).is("a.txt:1:hay\n")
		b.use("grep", args{"pattern": "needle", "path": "binary"}).succeeds("binary file", "skipped")
		b.use("grep", args{"pattern": "thimble"}).is("No matches.")
		b.use("grep", args{"pattern": "a", "path": "absent"}).fails("absent")
		b.write("long", strings.Repeat("x", 3_000_000)+"pin\npin\n")
		b.use("grep", args{"pattern": "pin"}).succeeds("long:1:…xxx", "xpin\nlong:2:pin\n")
		b.prints("seq 100000 >many", "")
		b.use("grep", args{"pattern": `\d`}).succeeds("more matches").begins("many:1:1\n")
	}},
	{"the file tools reach only regular files outside the guest", func(b *box) {
		b.prints("mkfifo pipe; ln -s /proc/self own; ln -s /proc/$PPID/environ link; ln -s loop loop", "")
		// A device is only read, and the path through /proc leads back here, so that a tool
		// which has lost its guard harms nothing.
		b.use("read", args{"file_path": "/dev/zero"}).fails("regular")
		b.use("grep", args{"pattern": "a", "path": "/dev/zero"}).fails("regular")
		roundabout := "own/root" + b.line("pwd -P") + "/x"
		for path, reason := range map[string]string{
			"pipe": "regular", "loop": "symbolic links",
			"/proc/self/mem": "/proc", "own/fd/2": "/proc", roundabout: "/proc", "link": "/proc",
		} {
			b.use("read", args{"file_path": path}).fails(reason)
			b.use("write", args{"file_path": path, "content": ""}).fails(reason)
			b.use("edit", args{"file_path": path, "old_string": "a", "new_string": "b"}).fails(reason)
			b.use("grep", args{"pattern": "a", "path": path}).fails(reason)
			b.use("glob", args{"pattern": "*", "path": path}).fails()
		}
	}},
}
