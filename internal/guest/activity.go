package guest

import (
	"context"
	"errors"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/guest/proc"
)

// The kinds of stream by which a server finds out what has happened in a sandbox.
// Each is a header and a reply. Hands from before they existed refuse them.
const (
	kindCompare  = "compare"  // is the workdir still that tree?
	kindStale    = "stale"    // which folders in /mnt have changed?
	kindActivity = "activity" // what have the commands' processes done?
	kindEndJobs  = "end_jobs" // kills those, and tells what they had done
)

// Activity is what the commands' processes have done so far, by the guest's word.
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

// A comparison holds up a call's result, so it is given up after this long. The first
// few steps are always taken, or a busy machine would give up on the smallest workdir.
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
	root, err := w.files.Save(base, &dryRun{deadline: time.Now().Add(compareLimit)}, limit)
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
		r, err = l.ask(ctx, header{Kind: kindHello}) // to which any hand names all folders that are not empty
	}
	l.noteStale(&r)
	return err
}

// Activity returns what the sandbox's processes have done so far.
func (l *Link) Activity(ctx context.Context) (Activity, error) {
	r, err := l.ask(ctx, header{Kind: kindActivity})
	return r.Activity, err
}

// EndJobs kills all that the shells have started, and returns how many processes
// that was. The guest stays, so that the files can be saved.
func (l *Link) EndJobs(ctx context.Context) (processes int, err error) {
	r, err := l.ask(ctx, header{Kind: kindEndJobs})
	return max(r.Activity.Processes, 0), err
}
