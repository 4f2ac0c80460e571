package guest

import (
	"context"
	"errors"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/guest/proc"
)

// The kinds of stream by which a server finds out what has happened in a sandbox. Each is a
// header and a reply. Older guests refuse them.
const (
	kindCompare  = "compare"  // does the workdir still equal a given tree?
	kindStale    = "stale"    // which folders in /mnt have changed?
	kindActivity = "activity" // what have the commands' processes done?
	kindEndJobs  = "end_jobs" // kill those processes, and report their activity
)

// Activity is what the commands' processes have done so far, as the guest reports it.
type Activity = proc.Activity

func (d *daemon) status(h header) (r reply) {
	switch h.Kind {
	case kindCompare:
		if d.workdir.equals(h.Transfer.Root, h.Transfer.Limit) {
			r.Root = h.Transfer.Root
		}
	case kindStale:
		copy(r.Changed[:], d.mounts.Changed(false))
	case kindActivity:
		r.Activity = d.tree.Activity()
	case kindEndJobs:
		r.Activity = d.tree.Activity()
		d.tree.KillJobs()
	}
	return r
}

// A comparison delays a call's result, so it times out after compareLimit. The first
// minCompareSteps steps always run, or a busy machine would time out on even the smallest
// workdir.
const (
	compareLimit    = 20 * time.Millisecond
	minCompareSteps = 32
)

// equals reports whether a save would find nothing to send. It is false if that cannot be told quickly.
func (w *workdir) equals(base blob.Hash, limit int64) bool {
	if w.currentOrigin() == "" || !w.mu.TryLock() {
		return false
	}
	defer w.mu.Unlock()
	root, err := w.saveFiles(base, &dryRun{deadline: time.Now().Add(compareLimit)}, limit)
	return err == nil && root == base
}

// A dryRun is a [checkpoint.Remote] that ends a save as soon as it needs the server.
type dryRun struct {
	deadline time.Time
	steps    int
}

var errMayDiffer = errors.New("the workspace may differ from its checkpoint")

func (*dryRun) Put(blob.Blob) error { return errMayDiffer }

func (*dryRun) Get(checkpoint.Path) (blob.Blob, error) { return blob.Blob{}, errMayDiffer }

func (d *dryRun) Tick() error {
	d.steps++
	if d.steps > minCompareSteps && time.Now().After(d.deadline) {
		return errMayDiffer
	}
	return nil
}

func (l *Link) ask(ctx context.Context, h header) (reply, error) {
	h.Version = version
	r, err := l.exchange(ctx, nil, maxHeader, encode(h))
	if err != nil {
		return reply{}, err
	}
	return *r, nil
}

// Equals reports whether the guest can tell at once that the workdir is the tree root,
// as [Link.Save] would find it with that limit.
func (l *Link) Equals(ctx context.Context, root blob.Hash, limit int64) bool {
	if root == (blob.Hash{}) {
		return false
	}
	r, err := l.ask(ctx, header{Kind: kindCompare, Transfer: transferHead{Root: root, Limit: limit}})
	return err == nil && r.Root == root
}

// FindStale brings [Link.Stale] up to date, as the reply to a call does.
func (l *Link) FindStale(ctx context.Context) error {
	r, err := l.ask(ctx, header{Kind: kindStale})
	if err != nil {
		r, err = l.ask(ctx, header{Kind: kindHello}) // any guest answers a hello with all folders that are not empty
	}
	l.noteStale(&r)
	return err
}

// Activity returns what the sandbox's processes have done so far.
func (l *Link) Activity(ctx context.Context) (Activity, error) {
	r, err := l.ask(ctx, header{Kind: kindActivity})
	return r.Activity, err
}

// EndJobs kills every process that the shells have started, and returns how many there were.
// The guest keeps running, so that the files can be saved.
func (l *Link) EndJobs(ctx context.Context) (processes int, err error) {
	r, err := l.ask(ctx, header{Kind: kindEndJobs})
	return max(r.Activity.Processes, 0), err
}
