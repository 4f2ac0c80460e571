package sandboxtest

import (
	"regexp"
	"strconv"
	"strings"
)

var shellTests = []test{
	{"the longest unused of very many shells makes room", func(b *box) {
		b.prints("A=primary", "")
		b.as("crowd", "gone").prints("A=1", "")
		b.as("crowd", "busy").prints("A=2", "")
		for i := range 128 {
			if i == 64 {
				b.as("crowd", "busy").prints("true", "")
			}
			b.as("crowd", strconv.Itoa(i)).prints("true", "")
		}
		b.prints("echo $A", "primary\n")
		b.as("crowd", "busy").prints("echo $A", "2\n")
		b.as("crowd", "gone").bash("echo ${A-unset}").succeeds("unset", "ran in a new one")
	}},
	{"the result is the command's output", func(b *box) {
		if res := b.bash("echo hi").succeeds(); len(res.Content) != 1 || res.Content[0].Text != "hi\n" {
			b.Errorf("echo hi gave %+v", res.Content)
		}
		if res := b.bash("true").succeeds(); len(res.Content) != 0 {
			b.Errorf("true gave %+v", res.Content)
		}
		b.prints("echo 1; echo 2 >&2; echo 3 >/dev/stderr; printf 4", "1\n2\n3\n4")
		b.bash("printf out; (exit 7)").fails("status 7").begins("out\n")
		b.prints("cat; read line || echo empty", "empty\n")
		b.prints("cat <<'END'\nit's \\n $A \"é\" !! \x01\x7f\r\nEND", "it's \\n $A \"é\" !! \x01\x7f\r\n")
	}},
	{"state carries over", func(b *box) {
		b.prints("cd /tmp; export A=1", "")
		b.prints("echo $PWD $A", "/tmp 1\n")
		b.prints("declare -a list=(x y); f() { echo ${list[1]}; }", "")
		b.prints("f", "y\n")
	}},
	{"a background job lives on", func(b *box) {
		b.prints("sleep 600 & echo ok", "ok\n")
		b.prints("kill -0 $!", "")
	}},
	{"a chatty background job disturbs nothing", func(b *box) {
		b.prints("mkfifo gate done; (read <gate; head -c 50000000 /dev/zero; echo $? >done) &", "")
		b.prints("echo >gate; cat done", "0\n")
		b.bash("yes &").succeeds()
		b.prints("kill -0 $! && echo quiet", "quiet\n")
	}},
	{"exit costs the shell and says so", func(b *box) {
		home := b.bash("pwd").text()
		b.prints("sleep 600 & echo $! >job; cd /; A=1", "")
		b.bash("echo bye; exit 3").fails("status 3", "variables", "new shell").begins("bye\n")
		b.prints("pwd", home)
		b.prints("kill -0 $(<job); echo ${A-unset}", "unset\n")
		b.bash("exec echo last").succeeds("new shell").begins("last\n")
		b.bash("kill -KILL $$").fails("status 137", "new shell")
	}},
	{"a shell that dies between calls is replaced", func(b *box) {
		b.prints("echo $$ >shell", "")
		b.as("other", "").prints("p=$(<shell); kill -KILL $p; while kill -0 $p 2>/dev/null; do :; done", "")
		b.bash("echo hi").succeeds("had died").begins("hi\n")
	}},
	{"restart", func(b *box) {
		b.prints("A=1", "")
		b.use("bash", args{"restart": true}).succeeds("restarted")
		b.prints("echo ${A-unset}; A=2", "unset\n")
		b.use("bash", args{"restart": true, "command": "echo ${A-unset}"}).is("unset\n")
	}},
	{"bad syntax keeps the shell", func(b *box) {
		b.prints("A=1", "")
		for _, command := range []string{
			"echo 'open", `echo "open`, "echo `open", "echo ${open", "if true; then", "}", "fi", "a |", "((1 +",
			"[[ a ==", "case a in", "echo $((1/0))", "shift 1 1", "echo a\x00b", "echo $(open", "a=(1 2",
		} {
			b.bash(command).fails()
			b.prints("if true; then echo $A; fi", "1\n")
		}
	}},
	{"no command wedges the shell", func(b *box) {
		for _, command := range []string{
			"cat <<END\nopen", `echo \`, "# remark", "", "-x", "break", "continue 9", "return 4",
			"exec >file 2>&1", "exec <&- >&- 2>&-", "exec 3>&- 255>&-", "exec 10>file 11<file",
			"for fd in {3..20}; do echo 0 >&$fd; done",
			"set -e", "set -euo pipefail", "set -C", "set -a", "set -m", "set -o posix", "IFS=0123", "PATH=/nowhere",
			"trap 'echo 9' ERR EXIT RETURN", "trap '' INT TERM URG", "umask 777", "ulimit -n 32", "exec 250>file 251>file 252>file",
			"ulimit -x 5",
			"eval() { :; }; trap() { :; }; set() { :; }; printf() { :; }",
			"shopt -s expand_aliases; alias builtin=false eval=false",
		} {
			b.use("bash", args{"restart": true, "command": "A=1"}).is("")
			b.Logf("after %q", command)
			b.bash(command)
			b.bash("false").fails("status 1")
			b.prints("echo \"$A\"", "1\n")
		}
	}},
	{"a command that breaks bash costs only the shell", func(b *box) {
		for _, command := range []string{"echo $(if)", "exec 252>&-", "set -u; echo $unset", "set -n"} {
			b.use("bash", args{"command": command, "timeout_ms": 200})
			b.bash("echo next").succeeds().begins("next\n")
		}
	}},
	{"tracing shows only the command", func(b *box) {
		b.prints("set -x", "")
		b.prints("echo a; set +x", "++ echo a\na\n++ set +x\n")
		b.prints("trap 'echo 5' DEBUG", "")
		b.prints("trap - DEBUG", "5\n")
	}},
	{"set -e ends the command", func(b *box) {
		b.bash("set -e; false; touch ran").fails("status 1")
		b.prints("test ! -e ran", "")
	}},
	{"set -u ends with the call", func(b *box) {
		b.prints("set -u", "")
		b.prints("echo $UNSET", "\n")
	}},
	{"descriptors are the command's own", func(b *box) {
		for _, fd := range []string{"9", "10", "11", "12", "13", "200"} {
			b.prints("exec "+fd+">file; echo a >&"+fd, "")
			b.prints("echo b >&"+fd+"; exec "+fd+"<file; read -u "+fd+" line; echo $line; cat <&"+fd, "a\nb\n")
			b.prints("exec "+fd+"<&-", "")
		}
		b.prints("exec {fd}>file", "")
		b.prints("echo c >&$fd; cat file", "c\n")
	}},
	{"output through a process substitution arrives", func(b *box) {
		b.prints("echo hello | tee >(sleep 0.02; wc -c)", "hello\n6\n")
		b.bash("bash -c 'exec > >(sleep 0.02; cat) 2>&1; echo reason; exit 1'").fails("status 1").begins("reason\n")
		b.bash("exec > >(sleep 0.02; cat); echo reason; exit 1").fails("new shell").begins("reason\n")
	}},
	{"the guest keeps nothing among the agent's files", func(b *box) {
		b.bash("seq 100000").succeeds("The whole output is in")
		b.prints("t="+b.own(b.line("echo ${TMPDIR-/tmp}"))+`; ls -A "$t"; echo needle >"${t:?}/output"`, "")
		b.prints(`ls -A; grep -Rh needle "$t"`, "needle\n")
	}},
	{"spoiled folders are repaired", func(b *box) {
		workdir := b.own(b.line("pwd -P"))
		own := b.guestFolder(b.line("readlink /proc/$$/fd/2"), "pipes")
		b.prints("rm -r "+own+"/pipes; touch "+own+"/pipes; chmod 0 "+own, "")
		b.prints("ls -A", "")
		b.bash("chmod 0 " + workdir + "; exit").succeeds("new shell")
		b.prints("touch file; ls", "file\n")
	}},
	{"a very large command", func(b *box) {
		b.prints("wc -c <<'END'\n"+strings.Repeat("it's 9 b\n", 40_000)+"END", "360000\n")
	}},
	{"commands inherit no descriptors and no signal settings", func(b *box) {
		b.prints("ls /proc/self/fd", "0\n1\n2\n3\n") // the last is ls's own
		b.prints("grep -E '^Sig(Ign|Blk)' /proc/self/status", "SigBlk:\t0000000000000000\nSigIgn:\t0000000000000000\n")
	}},
	{"bytes that are not text", func(b *box) {
		b.prints(`printf 'a\0b\342'`, "a\x00b\uFFFD")
	}},
	{"long output keeps its ends and is saved whole", func(b *box) {
		const command = "printf a; yes € | head -n 100000; printf zz" // both cuts fall inside a character
		res := b.bash(command).succeeds()
		res.begins("a€\n€\n")
		text := res.text()
		if len(text) > 31_000 || !strings.HasSuffix(text, "€\nzz") || strings.Contains(text, "\uFFFD") {
			b.Errorf("got %d bytes, ending in %q, with %d broken characters", len(text), text[len(text)-10:], strings.Count(text, "\uFFFD"))
		}
		path := regexp.MustCompile(`/[^\]]+`).FindString(text)
		own := b.guestFolder(path, "output")
		b.prints("cksum <'"+path+"'", b.bash("{ "+command+"; } | cksum").text())
		b.use("read", args{"file_path": path, "view_range": []int{1, 1}}).is("a€\n")

		b.prints("rm -r "+own+"/output", "")
		b.bash(command).succeeds("The whole output is in")
	}},
}
