package sandboxtest

import (
	"context"
	"errors"
	"strings"

	"github.com/wakeful/wakeful/sandbox"
)

// blockingCommand is a command that runs until it is released, and counts its runs.
const blockingCommand = "echo run >>runs; echo >began; read <gate; echo finished"

func closed() <-chan struct{} {
	c := make(chan struct{})
	close(c)
	return c
}

var callTests = []test{
	{"a repeated id gets the kept result", func(b *box) {
		call := b.command("echo run >>runs; cat runs")
		b.execute(call).is("run\n")
		b.as("other", "").prints("true", "")
		b.as(b.session, "other").prints("true", "")
		b.execute(call).is("run\n")
	}},
	{"an older id never runs again", func(b *box) {
		call := b.command("echo run >>runs")
		b.execute(call).is("")
		b.prints("true", "")
		b.execute(call).fails("not run again")
		b.prints("cat runs", "run\n")
	}},
	{"two links share one run", func(b *box) {
		b.prints("mkfifo began gate", "")
		call := b.command(blockingCommand)
		first := b.start(b.ctx, call)
		b.awaitBegan()
		b.attach()
		second := b.start(b.ctx, call)
		b.release()
		b.await(first).is("finished\n")
		b.await(second).is("finished\n")
		b.prints("cat runs", "run\n")
	}},
	{"a call outlives its link", func(b *box) {
		b.prints("mkfifo began gate", "")
		call := b.command("echo before; " + blockingCommand)
		wait := b.start(b.ctx, call)
		b.awaitBegan()
		b.hand.Close()
		if _, err := wait(); err == nil {
			b.Fatal("Execute on a closed link gave no error")
		}
		b.attach()
		b.release()
		call.Epoch++
		b.epoch++
		b.execute(call).is("before\nfinished\n")
		b.prints("cat runs", "run\n")
	}},
	{"the end of the context ends only the wait", func(b *box) {
		b.prints("mkfifo began gate", "")
		ctx, cancel := context.WithCancel(b.ctx)
		call := b.command(blockingCommand)
		wait := b.start(ctx, call)
		b.awaitBegan()
		cancel()
		if _, err := wait(); !errors.Is(err, context.Canceled) {
			b.Fatalf("Execute gave %v, want the context's error", err)
		}
		b.release()
		b.execute(call).is("finished\n")
	}},
	{"an older epoch is refused", func(b *box) {
		stale := b.command("touch ran")
		b.epoch++
		b.prints("true", "")
		if _, err := b.start(b.ctx, stale)(); !errors.Is(err, sandbox.ErrFenced) {
			b.Fatalf("a call from an older epoch gave %v", err)
		}
		other := b.as("other", "")
		other.epoch = stale.Epoch
		other.prints("test ! -e ran", "")
	}},
	{"a call interrupted from the start never begins", func(b *box) {
		call := b.command("touch ran")
		call.Interrupt = closed()
		b.execute(call).fails("did not run")
		call.Interrupt = nil
		b.execute(call).fails("did not run")
		b.prints("test ! -e ran", "")
	}},
	{"interrupted from the start, a running call is killed", func(b *box) {
		b.prints("mkfifo began gate", "")
		call := b.command("echo before; " + blockingCommand)
		wait := b.start(b.ctx, call)
		b.awaitBegan()
		call.Interrupt = closed()
		b.execute(call).fails("interrupted").begins("before\n")
		b.await(wait).fails("interrupted")
	}},
	{"interrupted from the start, a finished call gives its result", func(b *box) {
		call := b.command("echo finished")
		b.execute(call).is("finished\n")
		call.Interrupt = closed()
		b.execute(call).is("finished\n")
	}},
	{"each caller has its own shell", func(b *box) {
		b.prints("A=1", "")
		b.as(b.session, "other").prints("echo ${A-unset}; A=2", "unset\n")
		b.as("other", b.thread).prints("echo ${A-unset}; A=3", "unset\n")
		b.prints("echo $A", "1\n")
	}},
	{"bad input is named", func(b *box) {
		b.use("teleport", args{}).fails("teleport", "bash")
		b.use("bash", args{}).fails(`"command"`)
		b.use("bash", args{"command": []int{7}}).fails(`"command"`, "string")
		b.use("bash", args{"Command": "true"}).fails(`"Command"`)
		b.use("bash", args{"command": "true", "restart": "yes"}).fails(`"restart"`)
		for _, timeout := range []any{-1, 1.5, "1s", 1e15, 1e300} {
			b.use("bash", args{"command": "true", "timeout_ms": timeout}).fails(`"timeout_ms"`)
		}
		for _, lines := range []any{[]int{1}, []int{1, 2, 3}, []int{-1, 2}, []int{3, 2}, "1-2"} {
			b.use("read", args{"file_path": "a", "view_range": lines}).fails(`"view_range"`)
		}
		b.use("read", args{"file_path": "a\x00b"}).fails("NUL")
		b.use("write", args{"file_path": "a"}).fails(`"content"`)
		b.use("edit", args{"file_path": "a", "old_string": "a", "new_string": nil}).fails(`"new_string"`)
		b.use("glob", args{"pattern": "[a"}).fails(`"pattern"`)
		b.use("glob", args{"pattern": strings.Repeat("{a,b}", 40)}).fails(`"pattern"`)
		b.use("grep", args{"pattern": "(?=a)"}).fails(`"pattern"`)
		for _, raw := range []string{"", "null", "[]", `{"command": "tr`, strings.Repeat("[", 1<<20)} {
			call := b.command("")
			call.Input = []byte(raw)
			b.execute(call).fails("JSON object")
		}
		call := b.command("")
		call.Input = make([]byte, 17<<20)
		b.execute(call).fails("limit")
	}},
}
