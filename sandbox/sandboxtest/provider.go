package sandboxtest

import (
	"encoding/json"
	"errors"
	"maps"

	"github.com/wakeful/wakeful/sandbox"
)

var providerTests = []test{
	{"lists the six tools", func(b *box) {
		readOnly := map[string]bool{}
		for _, tool := range b.provider.Tools() {
			readOnly[tool.Name] = tool.ReadOnly
			if tool.Description == "" || !json.Valid(tool.InputSchema) {
				b.Errorf("%s lacks a description or a schema", tool.Name)
			}
		}
		want := map[string]bool{"bash": false, "write": false, "edit": false, "read": true, "glob": true, "grep": true}
		if !maps.Equal(readOnly, want) {
			b.Errorf("tools, and whether each is read-only = %v, want %v", readOnly, want)
		}
	}},
	{"Provision joins the running instance", func(b *box) {
		first := b.hand.Instance()
		b.prints("A=1", "")
		b.hand.Close()
		b.attach()
		if second := b.hand.Instance(); first == "" || second != first {
			b.Errorf("instance %q, then %q", first, second)
		}
		b.prints("echo $A", "1\n")
	}},
	{"Join starts nothing", func(b *box) {
		joined, err := b.provider.Join(b.ctx, b.spec.ID)
		if err != nil || joined.Instance() != b.hand.Instance() {
			b.Fatalf("Join gave another instance, or %v", err)
		}
		joined.Close()
		if err := b.provider.Stop(b.ctx, b.spec.ID); err != nil {
			b.Fatalf("Stop: %v", err)
		}
		if _, err := b.provider.Join(b.ctx, b.spec.ID); !errors.Is(err, sandbox.ErrNotRunning) {
			b.Errorf("Join after Stop gave %v", err)
		}
		b.attach()
	}},
	{"Stop ends calls and keeps files", func(b *box) {
		first := b.hand.Instance()
		b.prints("echo kept >file; mkfifo began; A=1", "")
		wait := b.start(b.ctx, b.command("echo >began; sleep 600"))
		b.awaitBegan()
		for range 2 {
			if err := b.provider.Stop(b.ctx, b.spec.ID); err != nil {
				b.Fatalf("Stop: %v", err)
			}
		}
		if res, err := wait(); err == nil || b.ctx.Err() != nil {
			b.Errorf("a call in a stopped sandbox gave %q, %v; want the link's error", res.text(), err)
		}
		b.attach()
		if b.hand.Instance() == first {
			b.Errorf("the instance is still %q", first)
		}
		if b.diskless {
			b.prints("ls; echo ${A-unset}", "unset\n")
		} else {
			b.prints("cat file; echo ${A-unset}", "kept\nunset\n")
		}
	}},
	{"Destroy removes files", func(b *box) {
		b.prints("touch file", "")
		for range 2 {
			if err := b.provider.Destroy(b.ctx, b.spec.ID); err != nil {
				b.Fatalf("Destroy: %v", err)
			}
		}
		b.attach()
		b.prints("test ! -e file", "")
	}},
}
