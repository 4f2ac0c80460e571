package program

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/wakeful/wakeful/internal/guest/stdio"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

// newPrograms returns programs that write output, read nothing, and run until they are killed.
// Package guest tests real processes.
func newPrograms(t *testing.T, output string) *Programs {
	start := func(string, map[string]string, string) (stdio.Process, error) {
		_, stdin := io.Pipe()
		life, kill := context.WithCancel(context.Background())
		wait := func() int {
			<-life.Done()
			return 0
		}
		stdout := io.NopCloser(strings.NewReader(output))
		return stdio.Process{Stdin: stdin, Stdout: stdout, Stderr: io.NopCloser(strings.NewReader("")), Wait: wait, Kill: kill}, nil
	}
	ps := New(Launcher{GatewayHost: func() string { return "127.0.0.1" }, Start: start})
	t.Cleanup(func() {
		for _, s := range ps.recent {
			s.process.end(errKilled)
			<-s.process.closed
		}
	})
	return ps
}

func (ps *Programs) mustStart(t *testing.T, session string) Exchange {
	t.Helper()
	output, err := ps.Run(session, Input{Script: "program"})
	check(t, err)
	return Exchange{Session: session, Process: output.Process}
}

func (ps *Programs) mustExchange(t *testing.T, e Exchange) Batch {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	batch, err := ps.Exchange(ctx, e)
	check(t, err)
	return batch
}

func TestOutputWaitsForTheServer(t *testing.T) {
	t.Parallel()
	const lines, size = 24, 1 << 20
	ps := newPrograms(t, strings.Repeat(strings.Repeat("x", size)+"\n", lines))
	e := ps.mustStart(t, "a")
	j := ps.recent[0].process.journal
	for e.After < lines {
		ctx, cancel := context.WithTimeout(t.Context(), patience)
		j.mu.Lock()
		for j.size < pauseAt && j.acked+int64(len(j.entries)) < lines {
			if j.wait(ctx) != nil {
				break
			}
		}
		held := j.size
		j.mu.Unlock()
		cancel()
		batch := ps.mustExchange(t, e)
		if held > pauseAt+size+itemOverhead || len(batch.Items)*size > MaxBatchBytes {
			t.Fatalf("the journal held %d bytes, and gave %d items", held, len(batch.Items))
		}
		e.After += int64(len(batch.Items))
	}

	e.After = 1
	if _, err := ps.Exchange(t.Context(), e); !errors.Is(err, ErrStale) {
		t.Errorf("an exchange for items that are logged gave %v", err)
	}
	e.After = lines + 1
	if _, err := ps.Exchange(t.Context(), e); err == nil {
		t.Error("an item was acknowledged before it was given")
	}
}

func TestAProgramIsEndedAtALimit(t *testing.T) {
	t.Parallel()
	huge := strings.Repeat("x", MaxItem+1)
	for want, tc := range map[error]struct {
		output string
		sends  []Send
	}{
		errLongLine: {output: huge + "\nnext\n"},
		errUnread:   {sends: []Send{{Seq: 1, Line: huge}, {Seq: 2, Line: huge}}},
	} {
		ps := newPrograms(t, tc.output)
		e := ps.mustStart(t, "a")
		e.Sends = tc.sends
		batch := ps.mustExchange(t, e)
		if len(batch.Items) != 1 || batch.Items[0].Exit == nil || batch.Items[0].Exit.Cause != want.Error() || batch.Delivered != int64(len(tc.sends)) {
			t.Errorf("want %q, got %.300v", want, fmt.Sprint(batch))
		}
	}
}

func TestTheLeastRecentlyUsedProgramMakesRoom(t *testing.T) {
	t.Parallel()
	ps := newPrograms(t, "hello\n")
	var exchanges []Exchange
	for i := range maxPrograms {
		exchanges = append(exchanges, ps.mustStart(t, fmt.Sprint(i)))
	}
	ps.mustExchange(t, exchanges[0])
	ps.mustStart(t, "one more")
	for i, e := range exchanges {
		if gone := ps.mustExchange(t, e).Gone; gone != (i == 1) {
			t.Errorf("program %d: gone is %v", i, gone)
		}
	}
	for _, s := range ps.recent {
		s.users++
	}
	if _, err := ps.Run("too many", Input{Script: "program"}); err == nil || !strings.Contains(err.Error(), "limit") {
		t.Errorf("with all at work, got %v", err)
	}
}
