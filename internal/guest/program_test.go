package guest

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/guest/stdio"
)

func framedBatch(items ...program.Item) []byte {
	var buf bytes.Buffer
	_ = writeBatch(&buf, batchHead{Items: len(items)}, items)
	return buf.Bytes()
}

func TestLinkRefusesBadBatches(t *testing.T) {
	t.Parallel()
	half := strings.Repeat("x", program.MaxBatchBytes/2+1)
	exit := &program.Exit{Cause: "exited"}
	for want, answer := range map[string][]byte{
		"batch of 0 items":     framedBatch(),
		"batch of 257 items":   framed(`{"items":257}`),
		"in the place of item": framedBatch(program.Item{Seq: 6, Line: "a"}, program.Item{Seq: 8, Line: "b"}),
		"0 fields":             framedBatch(program.Item{Seq: 6}),
		"2 fields":             framedBatch(program.Item{Seq: 6, Line: "a", Exit: exit}),
		"newline":              framedBatch(program.Item{Seq: 6, Line: "a\nb"}),
		"not UTF-8":            framedBatch(program.Item{Seq: 6, Line: "\xff"}),
		"withdraws":            framedBatch(program.Item{Seq: 6, Withdrawn: 6}),
		"method":               framedBatch(program.Item{Seq: 6, Request: &program.Request{Method: "GET", Path: "/"}}),
		"no cause":             framedBatch(program.Item{Seq: 6, Exit: &program.Exit{}}),
		"after the program's":  framedBatch(program.Item{Seq: 6, Exit: exit}, program.Item{Seq: 7, Line: "a"}),
		"limit of 2097151":     framedBatch(program.Item{Seq: 6, Line: half}, program.Item{Seq: 7, Line: half}),
		"limit of 33554432":    slices.Concat(framed(`{"items":1}`), framed(`{"seq":6}`), []byte{2, 0, 0, 1}),
	} {
		if _, err := readBatch(bytes.NewReader(answer), 5); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func FuzzReadBatch(f *testing.F) {
	request := &program.Request{Method: "POST", Path: "/mcp", Body: "{}"}
	f.Add(framedBatch(program.Item{Seq: 1, Request: request}, program.Item{Seq: 2, Withdrawn: 1}, program.Item{Seq: 3, Line: "a"}))
	f.Fuzz(func(t *testing.T, answer []byte) {
		batch, err := readBatch(bytes.NewReader(answer), 0)
		if err == nil && batch.Gone == (len(batch.Items) > 0) {
			t.Errorf("got %+v", batch)
		}
		for i, item := range batch.Items {
			if item.Seq != int64(i+1) || item.Check() != nil {
				t.Errorf("item %d is %+v", i+1, item)
			}
		}
	})
}

// An abandonedStream is one whose server has closed its side, and reads no more.
type abandonedStream struct {
	net.Conn
	sent io.Reader
}

func (s abandonedStream) Read(p []byte) (int, error) { return s.sent.Read(p) }

func TestAnAbandonedExchangeEnds(t *testing.T) {
	t.Parallel()
	for name, said := range map[string]string{"while it waits": "", "while it writes": "a line\n"} {
		life, kill := context.WithCancel(t.Context())
		defer kill()
		start := func(string, map[string]string, string) (stdio.Process, error) {
			_, stdin := io.Pipe()
			wait := func() int {
				<-life.Done()
				return 0
			}
			stdout := io.NopCloser(strings.NewReader(said))
			return stdio.Process{Stdin: stdin, Stdout: stdout, Stderr: io.NopCloser(strings.NewReader("")), Wait: wait, Kill: kill}, nil
		}
		programs := program.New(program.Launcher{GatewayHost: func() string { return "127.0.0.1" }, Start: start})
		started, err := programs.Run("", program.Input{Script: "program"})
		check(t, err)
		encoded, err := json.Marshal(program.Exchange{Process: started.Process})
		check(t, err)

		ours, theirs := net.Pipe()
		defer ours.Close()
		check(t, ours.SetDeadline(time.Now().Add(time.Minute)))
		sent, toGuest := io.Pipe()
		ended := make(chan struct{})
		go func() {
			defer close(ended)
			serveExchange(programs, abandonedStream{theirs, sent})
		}()
		check(t, writeFrames(toGuest, encoded))
		if said != "" {
			_, err = ours.Read(make([]byte, 1))
			check(t, err)
		}
		toGuest.Close()
		select {
		case <-ended:
		case <-time.After(time.Minute):
			t.Errorf("an exchange that is abandoned %s does not end", name)
		}
	}
}
