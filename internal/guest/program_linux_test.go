package guest

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/sandbox"
)

// A testProgram is a server's view of one process.
type testProgram struct {
	program.Output
	t    *testing.T
	link *Link
	next program.Exchange
}

func startProgram(t *testing.T, link *Link, session string, in program.Input) *testProgram {
	t.Helper()
	input, err := json.Marshal(in)
	check(t, err)
	p := &testProgram{t: t, link: link}
	result := output(t, link, sandbox.Call{ID: rand.Text(), Name: program.Tool, Session: session, Input: input})
	check(t, json.Unmarshal([]byte(result), &p.Output))
	p.next = program.Exchange{Session: session, Process: p.Process}
	return p
}

func (p *testProgram) send(send program.Send) {
	send.Seq = int64(len(p.next.Sends) + 1)
	p.next.Sends = append(p.next.Sends, send)
}

// take logs one item. It returns the zero item if the process is gone.
func (p *testProgram) take() program.Item {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), time.Minute)
	defer cancel()
	batch, err := p.link.Exchange(ctx, p.next)
	check(p.t, err)
	if batch.Gone {
		return program.Item{}
	}
	p.next.After++
	return batch.Items[0]
}

func (p *testProgram) says(want string) {
	p.t.Helper()
	if item := p.take(); item.Line != want {
		p.t.Fatalf("got %+v (exit: %+v), want the line %q", item, item.Exit, want)
	}
}

func (p *testProgram) echoes(line string) {
	p.t.Helper()
	p.send(program.Send{Line: line})
	p.says(line)
}

func (p *testProgram) isGone() {
	p.t.Helper()
	if item := p.take(); item.Seq != 0 {
		p.t.Fatalf("got %+v from a process that should be gone", item)
	}
}

func TestAProgramsExitFollowsItsOutput(t *testing.T) {
	t.Parallel()
	h, conn := startGuest(t, time.Minute)
	// The child would hold the pipes open.
	p := startProgram(t, h.attach(conn), "a", program.Input{Script: `sleep 600 & echo $! >pid; printf 'a\r\n\n\377\nlast'; echo broken >&2; exit 3`})
	p.says("a")
	p.says("\uFFFD")
	p.says("last")
	if exit := p.take().Exit; exit == nil || *exit != (program.Exit{Cause: "exited with status 3", Output: "broken"}) {
		t.Errorf("the exit is %+v", exit)
	}
	p.isGone()
	output(t, p.link, command(`while kill -0 $(<pid) 2>&-; do :; done; echo ended`))
}

func TestEachSessionHasOneProgram(t *testing.T) {
	t.Parallel()
	h, conn := startGuest(t, time.Minute)
	link := h.attach(conn)
	cat := program.Input{Script: "exec cat"}
	first := startProgram(t, link, "a", cat)
	other := startProgram(t, link, "b", cat)
	for _, in := range []program.Input{{}, {Script: "exit", Keep: first.Process}} {
		if got := startProgram(t, link, "a", in); got.Output != first.Output {
			t.Errorf("%+v gave %+v, want %+v", in, got.Output, first.Output)
		}
	}
	first.echoes("kept")

	second := startProgram(t, link, "a", cat)
	first.isGone()
	second.send(program.Send{Kill: true})
	if exit := second.take().Exit; exit == nil || exit.Cause != "was stopped" {
		t.Errorf("the exit is %+v", exit)
	}
	cat.Keep = second.Process
	startProgram(t, link, "a", cat).echoes("started again")
	other.echoes("undisturbed")

	for want, input := range map[string]string{
		"needs a name":  `{"script": "cat", "env": {"A;B": ""}}`,
		"invalid input": `[]`,
	} {
		res, err := link.Execute(t.Context(), sandbox.Call{ID: want, Name: program.Tool, Input: []byte(input)})
		if err != nil || !res.IsError || !strings.Contains(res.Content[0].Text, want) {
			t.Errorf("%s gave %+v, %v", input, res, err)
		}
	}
}

func TestAProgramsVariablesLeadToItsGateway(t *testing.T) {
	t.Parallel()
	h, conn := startGuest(t, time.Minute)
	link := h.attach(conn)
	const script = `echo "$A $ANTHROPIC_API_KEY $OPENAI_BASE_URL $NO_PROXY $no_proxy ${!WAKEFUL_*}"; grep -c -F -f <(echo "$OPENAI_API_KEY") /proc/$$/cmdline`
	for _, tc := range []struct {
		proxied      []string
		host, direct string
	}{
		{nil, "127.0.0.1", "localhost,127.0.0.1,::1"},
		{Loopback, "127.87.75.1", "127.87.75.1"},
	} {
		link.SetNetwork(Network{Proxied: tc.proxied, Placeholders: map[string]string{"A": "vault", "ANTHROPIC_API_KEY": "vault"}})
		p := startProgram(t, link, "a", program.Input{Script: script, Env: map[string]string{"A": "it's $own"}})
		if !strings.HasPrefix(p.Gateway, "http://"+tc.host+":") {
			t.Errorf("with %v proxied, the gateway is %s", tc.proxied, p.Gateway)
		}
		p.says(fmt.Sprintf("it's $own %s %s/v1 %s %[3]s WAKEFUL_GATEWAY WAKEFUL_GATEWAY_KEY", p.Key, p.Gateway, tc.direct))
		p.says("0")
	}
}

func TestAnIdleProgramIsNoJob(t *testing.T) {
	t.Parallel()
	h, conn := startGuest(t, time.Minute)
	link := h.attach(conn)
	// Like the real programs, it has a helper, and runs each command in a process group of its own.
	p := startProgram(t, link, "a", program.Input{Script: `sleep 600 & echo ready; read; setsid bash -c 'echo began; exec sleep 600' & exec cat`})
	p.says("ready")
	if activity, err := link.Activity(t.Context()); err != nil || activity.Processes != 0 || activity.Bytes != 0 {
		t.Errorf("an idle program's activity is %+v, %v", activity, err)
	}
	p.send(program.Send{Line: "go"})
	p.says("began")

	interrupt := make(chan struct{})
	call := command("echo began; sleep 600")
	call.Interrupt = interrupt
	interruptOnce := sync.OnceFunc(func() { close(interrupt) })
	call.Output = func(sandbox.Output) { interruptOnce() }
	if res, err := link.Execute(t.Context(), call); err != nil || !res.IsError {
		t.Fatalf("the interrupted call gave %+v, %v", res, err)
	}
	p.echoes("undisturbed")

	if ended, err := link.EndJobs(t.Context()); err != nil || ended != 1 {
		t.Errorf("EndJobs gave %d, %v; want the one command", ended, err)
	}
	if item := p.take(); item.Exit == nil {
		t.Errorf("the program outlived EndJobs, and could write after the last save: %+v", item)
	}
}

// A server that is cut off at any moment, and forgets what it has not logged, must still see
// each line once. So must the program, and each caller must get its own response.
func TestExchangesCanBeCutAndRepeated(t *testing.T) {
	t.Parallel()
	for seed := range uint64(2) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			cutExchanges(t, mathrand.New(mathrand.NewPCG(seed, 0)))
		})
	}
}

func cutExchanges(t *testing.T, random *mathrand.Rand) {
	const lines, requests = 100, 20
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	h, conn := startGuest(t, time.Minute)
	p := startProgram(t, h.attach(conn), "a", program.Input{Script: "exec tee input"})

	var sent, heard []string
	var delivered int64
	answered, called := 0, 0
	for len(heard) < lines || answered < requests {
		// There is always something to wait for.
		if len(sent) < lines {
			line := strconv.Itoa(len(sent)) + strings.Repeat(`"`, random.IntN(4)*random.IntN(10_000))
			sent = append(sent, line)
			p.send(program.Send{Line: line})
		}
		if called < requests && (len(sent) == lines || random.IntN(4) == 0) {
			body := fmt.Sprint("request ", called)
			called++
			background.Go(func() { callGateway(ctx, t, p.Output, body) })
		}
		e := p.next
		e.Sends = slices.Clone(e.Sends[max(delivered-int64(random.IntN(3)), 0):])

		for range random.IntN(3) {
			abandoned, abandon := context.WithTimeout(ctx, time.Duration(random.IntN(1000))*time.Microsecond)
			link := p.link
			background.Go(func() {
				defer abandon()
				_, _ = link.Exchange(abandoned, e)
			})
		}
		if random.IntN(10) == 0 {
			p.link.Close()
			p.link = h.attach(h.dial())
		}
		batch, err := p.link.Exchange(ctx, e)
		check(t, err)
		if batch.Gone || batch.Delivered != int64(len(p.next.Sends)) {
			t.Fatalf("gone: %v; %d of %d sends were delivered", batch.Gone, batch.Delivered, len(p.next.Sends))
		}
		delivered = batch.Delivered
		for _, item := range batch.Items[:random.IntN(len(batch.Items)+1)] {
			p.next.After = item.Seq
			if item.Request == nil {
				heard = append(heard, item.Line)
				continue
			}
			answered++
			p.send(program.Send{Response: &program.Response{To: item.Seq, Status: 200, Body: "re: " + item.Request.Body}})
		}
	}
	p.echoes("last")
	background.Wait()
	p.send(program.Send{Line: "flushed"}) // tee writes to its file after its output
	p.says("flushed")
	input, err := os.ReadFile(filepath.Join(h.Workdir, "input"))
	check(t, err)
	if !slices.Equal(heard, sent) || !strings.HasPrefix(string(input), strings.Join(sent, "\n")+"\nlast\n") {
		t.Errorf("%d lines were sent and %d heard, and they differ", len(sent), len(heard))
	}
}

func callGateway(ctx context.Context, t *testing.T, to program.Output, body string) {
	request, _ := http.NewRequestWithContext(ctx, http.MethodPost, to.Gateway+"/v1/messages", strings.NewReader(body))
	request.Header.Set("X-Api-Key", to.Key)
	response, err := new(http.Transport).RoundTrip(request)
	if err != nil {
		t.Error(err)
		return
	}
	defer response.Body.Close()
	if got, err := io.ReadAll(response.Body); err != nil || string(got) != "re: "+body {
		t.Errorf("%q got %q, %v", body, got, err)
	}
}
