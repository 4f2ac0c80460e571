package guard

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/wakeful/wakeful/internal/guest/proc"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	// maxFillRate is the rate, in bytes a second, at which commands are assumed to
	// fill memory or a disk. It decides how long the guard may wait between checks.
	maxFillRate = 4 << 30

	maxInterval  = time.Second
	idleInterval = 10 * time.Second // when there is no call and no job

	// abortWait is how long the sandbox stays paused for a call to give up.
	abortWait = 5 * time.Second
	maxNotes  = 8
)

// A Guard watches one sandbox. It is safe for concurrent use.
type Guard struct {
	tree    *proc.Tree
	oom     *oomWatch
	disk    *diskWatch      // nil if it is not watched
	wakeUps []chan struct{} // one for each watch, which gets a token when a call begins

	// activity changes whenever a process is seen to have done anything.
	activity atomic.Int64
	pausing  sync.Mutex // held while the sandbox is paused

	mu            sync.Mutex
	calls         map[*activeCall]bool
	callsFinished int
	hasJobs       bool     // there may be a process other than a waiting shell
	notes         []string // for the model's next call
}

// An activeCall is a call under way.
type activeCall struct {
	job    atomic.Uint64 // of its latest command
	cancel context.CancelFunc
	done   chan struct{}
	reason string // why the guard ended it; guarded by Guard.mu
}

// Start watches the processes of tree until ctx ends.
func Start(ctx context.Context, tree *proc.Tree, cfg Config) *Guard {
	g := &Guard{tree: tree, oom: newOOMWatch(cfg.Cgroup), calls: map[*activeCall]bool{}}
	if cfg.FolderSize == 0 && cfg.Memory == 0 && !cfg.SpareCPU {
		return g
	}
	g.repeat(ctx, newProcessWatch(g, cfg).check, false)
	if cfg.FolderSize > 0 {
		g.disk = &diskWatch{guard: g, path: cfg.Disk, folders: cfg.Folders}
		g.repeat(ctx, g.disk.check, true)
		g.repeat(ctx, newFolderWatch(g, cfg).check, false)
		interceptLargeCalls(g.disk.allows)
	}
	return g
}

// repeat calls check for as long as anything runs in the sandbox, and waits for the interval
// that check returns. If eager is set, the start of a call cuts that wait short.
func (g *Guard) repeat(ctx context.Context, check func(context.Context) time.Duration, eager bool) {
	wakeUp := make(chan struct{}, 1)
	g.wakeUps = append(g.wakeUps, wakeUp)
	wait := func(d time.Duration, early <-chan struct{}) {
		select {
		case <-time.After(d):
		case <-early:
		case <-ctx.Done():
		}
	}
	var cutShort <-chan struct{}
	if eager {
		cutShort = wakeUp
	}
	go func() {
		for ctx.Err() == nil {
			if g.isIdle() {
				wait(idleInterval, wakeUp)
			}
			wait(check(ctx), cutShort)
		}
	}()
}

func (g *Guard) isIdle() bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return len(g.calls) == 0 && !g.hasJobs
}

// intervalFor returns how long commands would need to use up headroom bytes.
func intervalFor(headroom int64, shortest time.Duration) time.Duration {
	seconds := min(float64(headroom)/maxFillRate, maxInterval.Seconds())
	return max(time.Duration(seconds*float64(time.Second)), shortest)
}

// During runs a call, ends it if its command goes past a limit, and appends the guard's
// notes to its result.
func (g *Guard) During(ctx context.Context, call Call, run func(context.Context) sandbox.Result) sandbox.Result {
	noRoom := g.disk.refusal(ctx)
	if noRoom != "" && call.Writes {
		return withNote(sandbox.Result{IsError: true}, "Nothing was written because "+noRoom)
	}
	callCtx, cancel := context.WithCancel(ctx)
	defer cancel()
	r := &activeCall{cancel: cancel, done: make(chan struct{})}
	g.begin(r)
	res := run(shell.Supervise(callCtx, shell.Supervisor{
		Began:    func(job proc.Job) { r.job.Store(uint64(job)) },
		NoWrites: noRoom != "",
	}))
	reason := g.finish(r)
	if reason != "" {
		g.awaitResume() // so that the next call finds the job gone and the others running
	}
	warning := g.disk.afterCall(ctx)

	switch {
	case reason != "":
		res.IsError = true
		res = withNote(res, "The call was ended because "+reason)
	case noRoom != "" && r.job.Load() != 0 && (res.IsError || call.ByModel):
		res = withNote(res, "This command could remove files but not write any, because "+noRoom)
	case warning != "" && call.ByModel:
		res = withNote(res, "A command that writes more will be ended, because "+warning)
	}
	if call.ByModel {
		res = withNote(res, append(g.takeNotes(), g.oom.takeNotes()...)...)
	}
	return res
}

// withNote appends the notes as one block, since a result can hold only a few blocks.
func withNote(res sandbox.Result, notes ...string) sandbox.Result {
	var text []byte
	for _, note := range notes {
		text = fmt.Appendf(text, "\n[%s]", note)
	}
	if len(text) > 0 {
		res.Content = append(res.Content, model.TextBlock(string(text)))
	}
	return res
}

func (g *Guard) begin(r *activeCall) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.calls[r] = true
	for _, wakeUp := range g.wakeUps {
		select {
		case wakeUp <- struct{}{}:
		default:
		}
	}
}

// finish returns why the guard ended the call, if it did.
func (g *Guard) finish(r *activeCall) string {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.calls, r)
	close(r.done)
	g.callsFinished++
	g.hasJobs = true // until the next check shows otherwise
	return r.reason
}

func (g *Guard) takeNotes() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	notes := g.notes
	g.notes = nil
	return notes
}

func (g *Guard) addNote(note string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if len(g.notes) < maxNotes {
		g.notes = append(g.notes, note)
	}
}

// pause stops the sandbox's commands until resume is called.
func (g *Guard) pause() (resume func()) {
	g.pausing.Lock()
	resumeTree := g.tree.Pause()
	return func() {
		resumeTree()
		g.pausing.Unlock()
	}
}

func (g *Guard) awaitResume() {
	g.pausing.Lock()
	defer g.pausing.Unlock()
}

// end kills the job of a process, and the call that waits for it. The sandbox
// must be paused. The reason completes a sentence that ends in "because".
func (g *Guard) end(culprit proc.Info, reason string) {
	// The shell must give the command up before its children die, or it would run the rest.
	r := g.cancelCall(culprit.Job, reason)
	if r == nil {
		g.addNote(fmt.Sprintf("A background job (%q) was ended because %s", culprit.Name, reason))
	} else {
		g.tree.ResumeShell(culprit.Job)
		select {
		case <-r.done:
		case <-time.After(abortWait):
		}
	}
	g.tree.Kill(culprit.Job)
}

// cancelCall returns the call that runs a job, or nil if the job is in the background.
func (g *Guard) cancelCall(job proc.Job, reason string) *activeCall {
	g.mu.Lock()
	defer g.mu.Unlock()
	r := g.callOf(job)
	if r != nil {
		r.reason = reason
		r.cancel()
	}
	return r
}

func (g *Guard) inForeground(job proc.Job) bool {
	g.mu.Lock()
	defer g.mu.Unlock()
	return g.callOf(job) != nil
}

// callOf needs g.mu.
func (g *Guard) callOf(job proc.Job) *activeCall {
	for r := range g.calls {
		if proc.Job(r.job.Load()) == job {
			return r
		}
	}
	return nil
}

// heaviest returns the heaviest process of the heaviest job, and that job's weight.
func heaviest(list []proc.Info, weigh func(proc.Info) int64) (culprit proc.Info, total int64) {
	jobs := map[proc.Job]int64{}
	weights := make([]int64, len(list))
	for i, p := range list {
		weights[i] = weigh(p)
		jobs[p.Job] += weights[i]
	}
	var most int64
	for i, p := range list {
		if jobs[p.Job] > total || jobs[p.Job] == total && weights[i] > most {
			culprit = p
			total = jobs[p.Job]
			most = weights[i]
		}
	}
	return culprit, total
}
