package sandboxtest

// interrupt runs a command, and interrupts it once it has written to the named
// pipe "began".
func (b *box) interrupt(command string) result {
	b.Helper()
	interrupt := make(chan struct{})
	call := b.command(command)
	call.Interrupt = interrupt
	wait := b.start(b.ctx, call)
	b.awaitBegan()
	close(interrupt)
	return b.await(wait).fails("interrupted")
}

// alive prints those of the processes in the file "pids" that still run.
const alive = `for p in $(<pids); do grep -s '^State:.[^ZX]' /proc/$p/status; done; true`

var stoppingTests = []test{
	{"an interrupt kills the call's whole tree", func(b *box) {
		b.prints(`mkfifo began ready; echo 'echo $$ >>pids; echo >ready; sleep 600; touch late' >wait; exec 7<>ready`, "")
		b.interrupt(`
			echo before
			bash wait &
			setsid bash wait &
			(nohup bash wait >/dev/null 2>&1 &)
			(env -i PATH="$PATH" setsid bash wait <&- >&- 2>&- &)
			(trap '' TERM INT HUP; bash wait) &
			for i in 1 2 3 4 5; do read -u 7; done
			echo >began
			bash wait
			touch late`).begins("before\n")
		b.prints(alive, "")
		b.prints("wait; test ! -e late", "")
	}},
	{"an interrupt drops the rest of the command and keeps the shell", func(b *box) {
		b.prints("mkfifo began never; mkdir dir; A=1; f() { local A=2; echo >began; sleep 600; echo >late; }", "")
		for _, command := range []string{
			"f",
			"echo >began; while :; do :; done",
			"echo >began; while sleep 600 || true; do echo >late; done",
			"echo >began; read <never",
			"echo >began; read <>never",
			"sleep 600 & echo >began; wait",
			"touch late$(echo >began; sleep 600)",
			"f | { cat; echo >late; }",
			"(f) || echo >late",
			"set -e; f",
			"echo f >script; . ./script >/dev/null 2>&1 </dev/zero",
			"for i in 1 2; do eval 'eval f'; done",
		} {
			b.Logf("interrupting %q", command)
			b.interrupt(command + "; echo >late")
			b.prints("test ! -e late && echo $A", "1\n")
		}
	}},
	{"an interrupt spares earlier jobs and other callers", func(b *box) {
		b.prints("mkfifo began gate ready; (read <gate; sleep 600 & echo $! >pids; echo >ready; wait) & job=$!", "")
		other := b.as("other", "")
		other.prints("sleep 600 &", "")
		b.interrupt("echo >gate; read <ready; echo >began; sleep 600")
		b.prints("echo $job >>pids; ("+alive+") | wc -l", "2\n")
		other.prints("kill -0 $!", "")
	}},
	{"a shell that will not stop is replaced", func(b *box) {
		b.prints("mkfifo began; sleep 600 & echo $! >job", "")
		b.interrupt("echo $$ >pids; exec bash -c 'sleep 600 & echo $! >>pids; echo >began; while :; do :; done'").fails("new shell")
		b.prints(alive, "")
		b.prints("kill -0 $(<job)", "")
	}},
	{"a timeout", func(b *box) {
		b.prints("A=1", "")
		for _, timeout := range []int{1, 100} {
			b.use("bash", args{"command": "sleep 600; touch late", "timeout_ms": timeout}).fails("timed out")
			b.prints("test ! -e late && echo $A", "1\n")
		}
		b.use("bash", args{"command": "yes", "timeout_ms": 50}).fails("timed out")
		b.use("bash", args{"command": "echo $A", "timeout_ms": 0}).is("1\n")
	}},
}
