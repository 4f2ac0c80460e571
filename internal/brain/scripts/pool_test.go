package scripts

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/wakeful/wakeful/internal/testing/testsize"
	"github.com/wakeful/wakeful/internal/wire/script"
)

func open(t testing.TB, pool *Pool, tenant string) *Session {
	s := pool.ForSession(tenant)
	t.Cleanup(s.Close)
	return s
}

func evaluate(t testing.TB, s *Session, e script.Evaluation) script.Progress {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	progress, err := s.Evaluate(ctx, e)
	if err != nil {
		t.Fatal(err)
	}
	return progress
}

// idlePID returns the id of a script's idle process, or zero.
func idlePID(s *Session, id string) int {
	s.pool.mu.Lock()
	defer s.pool.mu.Unlock()
	for _, idle := range s.pool.idle {
		if idle.session == s && idle.id == id {
			return idle.cmd.Process.Pid
		}
	}
	return 0
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	deadline := time.After(time.Minute)
	for ticks := time.Tick(time.Millisecond); !holds(); {
		select {
		case <-ticks:
		case <-deadline:
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// counter returns the evaluation of a script's next step, after so many. It prints each answer's number.
func counter(id string, logged int) script.Evaluation {
	e := script.Evaluation{ID: id, Kind: script.Tools, Source: `for (let n = 1; ; n++) { await tools.a(); console.log(n) }`, Logged: logged}
	for n := range logged {
		e.Answers = append(e.Answers, script.Answer{Request: n + 1})
	}
	return e
}

// The order of answers shows in all that this script does.
const orderSensitive = `
	const seen = [];
	const note = async (prompt) => { const text = await agent(prompt + seen.length); await null; log(seen.push(text), text); return text };
	phase("one");
	const first = await Promise.race([note("a"), note("b")]);
	const rest = await pipeline(["c", "fail", "d", "e"], note, (text) => parallel([() => note(text), () => note(first)]));
	return {seen, rest};`

func TestCutsAndLossesChangeNothing(t *testing.T) {
	t.Parallel()
	for seed := range uint64(testsize.Pick(3, 200)) {
		random := rand.New(rand.NewPCG(seed, 0))
		s := open(t, NewPool(), "")
		e := script.Evaluation{ID: "s", Kind: script.Workflow, Source: orderSensitive}
		var all script.Progress
		var waiting []script.Request
		for all.End == nil {
			progress := evaluate(t, s, e)
			if diff := cmp.Diff(Replay(e), progress); diff != "" {
				t.Fatalf("seed %d, after %d steps: %s", seed, e.Logged, diff)
			}
			switch random.IntN(8) {
			case 0:
				continue // the commit is lost
			case 1:
				s.Close() // the process is lost
			}
			e.Logged = progress.Steps
			all = script.Progress{Steps: progress.Steps, Requests: append(all.Requests, progress.Requests...), Output: all.Output + progress.Output, End: progress.End}
			waiting = append(waiting, slices.DeleteFunc(progress.Requests, func(r script.Request) bool { return r.Name == script.Phase })...)
			for range min(1+random.IntN(3), len(waiting)) {
				i := random.IntN(len(waiting))
				e.Answers = append(e.Answers, echo(waiting[i]))
				waiting = slices.Delete(waiting, i, i+1)
			}
		}
		e.Logged = 0
		if diff := cmp.Diff(Replay(e), all); diff != "" || all.End.Value == nil {
			t.Fatalf("seed %d: ended with %+v: %s", seed, all.End, diff)
		}
		if n := s.pool.Processes(); n != 0 {
			t.Fatalf("seed %d: %d processes outlive the script", seed, n)
		}
	}
}

func TestHostileScriptsEndWithTheirLimit(t *testing.T) {
	t.Parallel()
	const cpu, memory = "without waiting for a call", "more than 16 MiB of memory"
	for name, c := range map[string]struct{ source, want string }{
		"loop":               {`for (;;) try { for (;;); } catch {}`, cpu},
		"endless jobs":       {`for (;;) await null`, cpu},
		"regular expression": {`/^(?=a)(a+)+\1$/.test("a".repeat(60) + "b")`, cpu},
		"loop in a result":   {`return {toJSON() { for (;;); }}`, cpu},
		"growing data":       {`const all = []; for (;;) all.push(new Uint8Array(1 << 20))`, memory},
		"one allocation":     {`new ArrayBuffer(2 ** 31 - 1)`, memory},
		"native recursion":   {`const a = []; a[0] = a; a.flat(Infinity)`, "nests too deeply"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			pool := NewPool()
			pool.limits.process.Memory = 16 << 20
			if c.want == cpu {
				pool.limits.process.Memory = defaultLimits.process.Memory
				pool.limits.process.StepCPU = 100 * time.Millisecond
			}
			progress := evaluate(t, open(t, pool, ""), script.Evaluation{Kind: script.Tools, Source: "tools.a();" + c.source})
			if progress.End == nil || !strings.Contains(progress.End.Error, c.want) || progress.Steps != 1 || progress.Requests != nil {
				t.Errorf("got %+v, with the end %+v", progress, progress.End)
			}
		})
	}
}

func TestCPUTimeAddsUpOverSteps(t *testing.T) {
	t.Parallel()
	pool := NewPool()
	pool.limits.process.TotalCPU = 300 * time.Millisecond
	e := counter("s", 5000)
	e.Source = `for (;;) { await tools.a(); for (let i = 0; i < 1e5; i++); }`
	e.Logged = 0
	progress := evaluate(t, open(t, pool, ""), e)
	if progress.End == nil || !strings.Contains(progress.End.Error, "0.3s in all") || len(progress.Requests) != progress.Steps-1 {
		t.Errorf("got %d requests in %d steps, and the end %+v", len(progress.Requests), progress.Steps, progress.End)
	}
}

func TestAReplayHasRoomToSpare(t *testing.T) {
	t.Parallel()
	pool := NewPool()
	pool.limits.process.Memory = 32 << 20
	s := open(t, pool, "")
	// The first step maps more than a new step may, as if it had just passed on another node.
	e := script.Evaluation{Kind: script.Tools, Source: `new ArrayBuffer(193 << 20); await tools.a(); return 1`}
	if end := evaluate(t, s, e).End; end == nil || !strings.Contains(end.Error, "memory") {
		t.Fatalf("a new step ended with %+v", end)
	}
	e.Logged = 1
	e.Answers = []script.Answer{{Request: 1}}
	if progress := evaluate(t, s, e); progress.Steps != 2 {
		t.Errorf("the replay ended with %+v", progress.End)
	}
}

func TestIdleProcessesAreEvictedAndComeBack(t *testing.T) {
	t.Parallel()
	pool := NewPool()
	pool.limits.idle = 3
	pool.limits.idlePerTenant = 2
	a, b := open(t, pool, "a"), open(t, pool, "b")
	evaluate(t, b, counter("1", 0))
	evaluate(t, a, counter("1", 0))
	evicted := idlePID(a, "1")
	evaluate(t, a, counter("2", 0))
	evaluate(t, a, counter("3", 0))
	if idlePID(a, "1") != 0 || idlePID(b, "1") == 0 || syscall.Kill(evicted, 0) == nil {
		t.Error("a tenant over its share did not lose its own oldest process")
	}
	evaluate(t, b, counter("2", 0))
	if idlePID(b, "1") != 0 || pool.Processes() != 3 {
		t.Error("a full node did not lose its oldest process")
	}
	if got := evaluate(t, a, counter("1", 1)).Output; got != "1\n" {
		t.Errorf("the evicted script printed %q", got)
	}

	kept := idlePID(a, "1")
	if evaluate(t, a, counter("1", 2)).Output != "2\n" || idlePID(a, "1") != kept {
		t.Error("an idle process was not used again")
	}
	if err := syscall.Kill(kept, syscall.SIGKILL); err != nil {
		t.Fatal(err)
	}
	if got := evaluate(t, a, counter("1", 3)).Output; got != "3\n" {
		t.Errorf("the killed script printed %q", got)
	}
	a.Close()
	if pool.Processes() != 1 || idlePID(b, "2") == 0 {
		t.Error("closing a session did not end just its own processes")
	}
}

func TestIdleProcessesAreBoundedInTimeAndMemory(t *testing.T) {
	t.Parallel()
	for _, tighten := range []func(*limits){
		func(l *limits) { l.idleTime = time.Millisecond },
		func(l *limits) { l.idleMemory = 1 << 10 },
	} {
		pool := NewPool()
		tighten(&pool.limits)
		evaluate(t, open(t, pool, ""), counter("s", 0))
		eventually(t, "the process is evicted", func() bool { return pool.Processes() == 0 })
	}
}

func TestABusyTenantHoldsUpNoOtherAndCanBeAbandoned(t *testing.T) {
	t.Parallel()
	pool := NewPool()
	pool.limits.running = 2
	pool.limits.runningPerTenant = 1
	pool.limits.process.StepCPU = time.Minute
	busy := open(t, pool, "busy")
	ctx, abandon := context.WithCancel(t.Context())
	results := make(chan error, 3)
	for i := range cap(results) {
		go func() {
			_, err := busy.Evaluate(ctx, script.Evaluation{ID: fmt.Sprint(i), Kind: script.Tools, Source: `for (;;);`})
			results <- err
		}()
	}
	eventually(t, "one loop runs and one is in line", func() bool {
		pool.mu.Lock()
		defer pool.mu.Unlock()
		return pool.running == 1 && pool.line.Len() == 1
	})
	end := evaluate(t, open(t, pool, "other"), script.Evaluation{Kind: script.Tools, Source: `return new Date(2020, 0, 2)`}).End
	if end == nil || string(end.Value) != `"2020-01-02T00:00:00.000Z"` {
		t.Errorf("the other tenant's script ended with %+v", end)
	}
	abandon()
	eventually(t, "the loops have ended", func() bool { return len(results) == cap(results) })
	for range cap(results) {
		if err := <-results; !errors.Is(err, context.Canceled) {
			t.Errorf("an abandoned evaluation returned %v", err)
		}
	}
	if n := pool.Processes(); n != 0 {
		t.Errorf("%d processes are left", n)
	}
}

// BenchmarkAnswers shows that the time for an answer does not grow with their number.
func BenchmarkAnswers(b *testing.B) {
	for _, n := range []int{900, 9000} {
		all := counter("s", n)
		run := func(name string, work func(*Session)) {
			b.Run(fmt.Sprint(name, "/", n), func(b *testing.B) {
				for b.Loop() {
					s := NewPool().ForSession("")
					work(s)
					s.Close()
				}
				b.ReportMetric(float64(b.Elapsed().Microseconds())/float64(b.N*n), "µs/answer")
			})
		}
		run("singly", func(s *Session) {
			for logged := range n + 1 {
				e := all
				e.Logged = logged
				e.Answers = all.Answers[:logged]
				evaluate(b, s, e)
			}
		})
		run("replay", func(s *Session) { evaluate(b, s, all) })
	}
}

func BenchmarkStart(b *testing.B) {
	s := open(b, NewPool(), "")
	for b.Loop() {
		evaluate(b, s, script.Evaluation{Kind: script.Tools, Source: `return 1`})
	}
}
