// Command readers measures a server's peak memory while one workspace reads a large session
// many times at once, and how long another workspace waits meanwhile. It prints a Markdown
// table; docs/internals/performance.md has the method. It needs Linux.
package main

import (
	"context"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"time"
)

// A load is many of the same request. In its path, %s stands for the session.
type load struct {
	name, path string
	readers    int
	stall      bool // they read nothing
}

var loads = []load{
	{"None", "", 0, false},
	{"60 readers of a page", "/v1/sessions/%s/events", 60, false},
	{"60 stalled readers of a page", "/v1/sessions/%s/events", 60, true},
	{"200 stalled replays", "/v1/sessions/%s/events/stream", 200, true},
	{"60 stalled exports", "/wakeful/v1/sessions/%s/export", 60, true},
}

// stallTime is how long stalled readers stay.
const stallTime = 15 * time.Second

func main() {
	program := flag.String("server", "./wakeful", "the `path` of the program to measure")
	events := flag.Int("events", 30, "how many `messages` make up the session's 30 MB")
	flag.Parse()
	if *events < 1 || flag.NArg() > 0 {
		fmt.Fprintln(os.Stderr, "usage: readers [-server PATH] [-events N], with at least one event")
		os.Exit(2)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := report(ctx, *program, *events)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "readers:", err)
		os.Exit(1)
	}
}

func report(ctx context.Context, program string, events int) error {
	dir, err := os.MkdirTemp("", "wakeful-readers-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	s := &server{program: program, dir: dir}
	if err := s.start(ctx); err != nil {
		return err
	}
	large, err := s.fill(ctx, "large", events, 30_000_000/events)
	var neighbour tenant
	if err == nil {
		neighbour, err = s.fill(ctx, "neighbour", 1, 1_000_000)
	}
	s.stop()
	if err != nil {
		return err
	}

	fmt.Println("| Load | Peak memory | Another workspace's slowest page |\n|---|--:|--:|")
	for _, l := range loads {
		if err := l.measure(ctx, s, large, neighbour); err != nil {
			return fmt.Errorf("%s: %w", l.name, err)
		}
	}
	return nil
}

// measure has a server of its own, since the kernel keeps one peak for each process.
func (l load) measure(ctx context.Context, s *server, large, neighbour tenant) error {
	if err := s.start(ctx); err != nil {
		return err
	}
	defer s.stop()
	failures := make(chan error, l.readers)
	var readers sync.WaitGroup
	for range l.readers {
		readers.Go(func() {
			if err := s.read(ctx, large, l); err != nil {
				failures <- err
			}
		})
	}
	go func() {
		readers.Wait()
		close(failures)
	}()

	var slowest time.Duration
	for done := false; !done; {
		began := time.Now()
		if err := s.read(ctx, neighbour, loads[1]); err != nil {
			return err
		}
		slowest = max(slowest, time.Since(began))
		select {
		case err := <-failures:
			if err != nil {
				return err
			}
			done = true
		case <-time.After(200 * time.Millisecond):
		}
	}
	peak, err := s.peakMegabytes()
	if err != nil {
		return err
	}
	fmt.Printf("| %s | %d MB | %d ms |\n", l.name, peak, slowest.Milliseconds())
	return nil
}

// read makes one of a load's requests.
func (s *server) read(ctx context.Context, t tenant, l load) error {
	if l.stall {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, stallTime)
		defer cancel()
	}
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+s.address.String()+fmt.Sprintf(l.path, t.session), nil)
	if err != nil {
		return err
	}
	req.Header.Set("X-Api-Key", t.key)
	req.Header.Set("Last-Event-ID", "0")
	resp, err := (&http.Transport{DisableKeepAlives: true}).RoundTrip(req)
	if err != nil && l.stall && ctx.Err() != nil {
		return nil // it was still waiting for room
	} else if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("the server answered %s", resp.Status)
	}
	if l.stall {
		<-ctx.Done()
		return nil
	}
	_, err = io.Copy(io.Discard, resp.Body)
	return err
}
