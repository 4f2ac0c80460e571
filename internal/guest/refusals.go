package guest

import (
	"bytes"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	// proxyMark begins the reason phrase of the proxy's own errors. It passes on no host's.
	proxyMark = "Wakeful proxy: "

	maxRefusalsKept  = 64
	maxRefusalsShown = 5 // with one result
)

// refusals remembers why the proxy has lately failed commands' connections. Most programs
// report only that a connection was reset, which tells a model neither the host nor the cure.
type refusals struct {
	mu     sync.Mutex
	recent []refusal // without repeats, the newest last
	count  int
}

type refusal struct {
	target, reason string
	number         int
}

// note takes the start of an answer from the proxy, and remembers it if it is the proxy's own
// error. The target may be empty.
func (r *refusals) note(target string, answer []byte) {
	status, _, _ := bytes.Cut(answer, []byte("\r\n"))
	_, reason, failed := strings.Cut(string(status), " "+proxyMark)
	if !failed {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count++
	r.recent = slices.DeleteFunc(r.recent, func(old refusal) bool { return old.target == target && old.reason == reason })
	oldest := max(len(r.recent)+1-maxRefusalsKept, 0)
	r.recent = append(r.recent[oldest:], refusal{target, reason, r.count})
}

// watch returns a reader of the proxy's answers that notes the first of them.
func (r *refusals) watch(stream io.Reader) io.Reader { return &watchedAnswers{stream, r} }

type watchedAnswers struct {
	io.Reader
	refusals *refusals // nil after the first read
}

func (w *watchedAnswers) Read(p []byte) (int, error) {
	n, err := w.Reader.Read(p)
	if w.refusals != nil {
		w.refusals.note("", p[:n])
		w.refusals = nil
	}
	return n, err
}

// during runs a call, and adds to its result the refusals that came meanwhile, unless the
// command has printed them. The guest cannot tell which process made a connection.
func (r *refusals) during(run func() sandbox.Result) sandbox.Result {
	r.mu.Lock()
	before := r.count
	r.mu.Unlock()
	result := run()

	r.mu.Lock()
	defer r.mu.Unlock()
	var notes []string
	for _, refused := range r.recent {
		printed := func(b model.Block) bool { return strings.Contains(b.Text, refused.reason) }
		if refused.number > before && !slices.ContainsFunc(result.Content, printed) {
			notes = append(notes, refused.describe())
		}
	}
	if more := len(notes) - maxRefusalsShown; more > 0 {
		notes = append(notes[:maxRefusalsShown], fmt.Sprintf("\n[At least %d more connections failed.]", more))
	}
	if len(notes) > 0 {
		result.Content = append(result.Content, model.TextBlock(strings.Join(notes, "")))
	}
	return result
}

func (r refusal) describe() string {
	if r.target == "" || strings.Contains(r.reason, r.target) {
		return "\n[A connection failed: " + r.reason + "]"
	}
	return "\n[A connection to " + r.target + " failed: " + r.reason + "]"
}
