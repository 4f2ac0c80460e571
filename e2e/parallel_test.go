//go:build linux

package e2e

import (
	"bytes"
	"flag"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

var releaseBinary = flag.String("release", "", "the `path` of an earlier release's binary, whose guest is then tested with parallel calls")

// waitsForCheckpoint changes nothing. Like any call, it begins once the call before it is saved.
var waitsForCheckpoint = calls("bash", obj{"command": "true"})

func fetchOf(url string) standin.Block { return standin.Call("web_fetch", encode(obj{"url": url})) }

func readOf(path string) standin.Block { return standin.Call("read", encode(obj{"file_path": path})) }

// awaitClosed holds a request until a channel is closed, and reports whether it was.
func awaitClosed(req *http.Request, done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	case <-req.Context().Done():
		return false
	}
}

func TestFiveFetchesAreUnderWayAtOnce(t *testing.T) {
	t.Parallel()
	const pages = 5
	r := newRig(t)
	site := r.site()

	// No page is served before all are asked for, and then the last goes first.
	var asked atomic.Int32
	var mayGo [pages + 1]chan struct{}
	for i := range mayGo {
		mayGo[i] = make(chan struct{})
	}
	var fetches []standin.Block
	for page := 1; page <= pages; page++ {
		path := fmt.Sprint("/", page)
		fetches = append(fetches, fetchOf(site.url("docs", path)))
		site.HandleFunc(path, func(w http.ResponseWriter, req *http.Request) {
			if asked.Add(1) == pages {
				close(mayGo[pages])
			}
			if awaitClosed(req, mayGo[page]) {
				fmt.Fprint(w, "This is page ", page)
				close(mayGo[page-1])
			}
		})
	}
	r.respond = standin.Sequence(standin.Answer(fetches...), says("Read them."))
	s := r.serve().session()

	events := s.turn("Read them all.")
	results := events.of("agent.tool_result")
	equal(t, "the calls answered", results.each("tool_use_id"), events.of("agent.tool_use").ids())
	told := r.lastRequest().LastResults()
	equal(t, "how many results the model got", len(told), pages)
	for i, result := range told {
		contains(t, result.Text, fmt.Sprint("This is page ", i+1))
		contains(t, results[i].Raw, fmt.Sprint("This is page ", i+1))
	}
	equal(t, "the fetches counted", r.get(s.path).Get("usage.server_tool_use.web_fetch_requests").Int(), int64(pages))
}

func TestAGuestKeepsTheResultsOfReadsThatRanTogether(t *testing.T) {
	t.Parallel()
	needIsolation(t)
	r := newRig(t)
	site := r.site()
	serve := make(chan struct{})
	site.HandleFunc("/slow", func(w http.ResponseWriter, req *http.Request) {
		if awaitClosed(req, serve) {
			fmt.Fprint(w, "At last.")
		}
	})
	names := []string{"first", "second", "third"}
	reply, release := held(standin.Answer(fetchOf(site.url("docs", "/slow")), readOf(names[0]), readOf(names[1]), readOf(names[2])))
	r.respond = func(req *standin.Request) standin.Reply {
		return []standin.Reply{waitsForCheckpoint, waitsForCheckpoint, reply, says("Read them.")}[req.Step()]
	}
	r.serveRelease()
	notes := r.memory("notes", "/old", "1")
	s := r.having(notes.as("read_write"))
	s.send(message("Go."))
	s.until(opens)
	r.awaitRequests(3) // so the first checkpoint, which would read the files too, is over
	guest := s.guestPID()
	if *releaseBinary != "" {
		r.restart(syscall.SIGTERM)
		r.awaitRequests(4)
	}

	// The reads end while the fetch ahead of them is open, so only the guest has their results.
	for _, name := range names {
		must(t, os.WriteFile(s.file(name), []byte(name), 0o644))
	}
	notes.write("/new", "2")
	awaitReads := watchReads(t, s.file(""))
	release()
	awaitReads(names)
	r.server.signal(os.Kill)
	for _, name := range names {
		must(t, os.WriteFile(s.file(name), []byte("read again"), 0o644))
	}
	close(serve)
	r.serve()

	s.reconnect()
	results := s.untilIdle("end_turn").of("agent.tool_result")
	equal(t, "what the reads gave", results.texts()[3:], names)
	contains(t, results[2].Raw, "At last.")
	equal(t, "how often the model hears of the new memory", strings.Count(r.told(), "others have added"), 1)
	equal(t, "the guest", s.guestPID(), guest)
}

// serveRelease is serve, with the binary of the flag -release if there is one.
func (r *rig) serveRelease() {
	r.t.Helper()
	if *releaseBinary == "" {
		r.serve()
		return
	}
	r.server = launch(r.t, *releaseBinary, r.environ(), []string{"serve", "--listen", "127.0.0.1:0"})
	r.server.await(bannerEnd)
	r.connect(r.server.url())
}

// watchReads returns a function that waits until files in a folder have been read and closed.
func watchReads(t *testing.T, folder string) func(names []string) {
	t.Helper()
	fd, err := syscall.InotifyInit1(syscall.IN_NONBLOCK | syscall.IN_CLOEXEC)
	must(t, err)
	events := os.NewFile(uintptr(fd), "inotify")
	t.Cleanup(func() { events.Close() })
	_, err = syscall.InotifyAddWatch(fd, folder, syscall.IN_CLOSE_NOWRITE)
	must(t, err)
	return func(names []string) {
		t.Helper()
		must(t, events.SetReadDeadline(time.Now().Add(patience)))
		var seen []byte
		buffer := make([]byte, 4096)
		for _, name := range names {
			for !bytes.Contains(seen, []byte(name)) {
				n, err := events.Read(buffer)
				must(t, err)
				seen = append(seen, buffer[:n]...)
			}
		}
	}
}

func TestALostSandboxFailsAtMostOneOfItsReads(t *testing.T) {
	t.Parallel()
	r := newRig(t)
	site := r.site()
	begun := make(chan struct{})
	begin := sync.OnceFunc(func() { close(begun) })
	site.HandleFunc("/begun", func(http.ResponseWriter, *http.Request) { begin() })
	read := readOf("file")
	r.respond = standin.Sequence(
		calls("bash", obj{"command": "printf kept >file"}), waitsForCheckpoint, says("Written."),
		standin.Answer(read, read, read, read, read, fetchOf(site.url("docs", "/begun"))), says("Read it."),
	)
	s := r.serve().session()
	s.turn("Write.")

	// A frozen guest answers none of the reads, which begin together with the fetch.
	s.signalGuest(syscall.SIGSTOP)
	s.send(message("Read."))
	select {
	case <-begun:
	case <-time.After(patience):
		t.Fatal("the fetch waits for the reads ahead of it")
	}
	s.signalGuest(syscall.SIGKILL)

	results := s.untilIdle("end_turn").of("agent.tool_result")
	equal(t, "what the later reads gave", results.texts()[1:5], []string{"kept", "kept", "kept", "kept"})
	equal(t, "how often the model hears of the loss", strings.Count(r.told(), "background processes are gone"), 1)
}
