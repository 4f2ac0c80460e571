package guest

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/internal/guest/guard"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

const heartbeatInterval = 5 * time.Second

var errWorkdirGone = errors.New("the workspace has been removed; the next hand will restore it")

// A workdir is the guest's side of saves and restores, which cover the home folder too.
type workdir struct {
	path   string
	marker *os.File     // holds the origin and a newline; anything else means no origin
	origin atomic.Value // string

	latest atomic.Pointer[context.CancelCauseFunc]
	mu     sync.Mutex // held by the one transfer that runs
	files  *checkpoint.Pair

	homeNote atomic.Pointer[string] // for the model, with the next result
}

func newWorkdir(cfg Config) *workdir {
	marker := cfg.Origin
	files := checkpoint.NewPair(cfg.Workdir, cfg.Home, slices.Concat(unsavedHome, cfg.HomeMounts))
	w := &workdir{path: cfg.Workdir, marker: marker, files: files}
	w.origin.Store("")
	if marker != nil {
		text, _ := io.ReadAll(io.NewSectionReader(marker, 0, maxInstance))
		if origin, whole := strings.CutSuffix(string(text), "\n"); whole {
			w.origin.Store(origin)
		}
	}
	return w
}

func (w *workdir) currentOrigin() string { return w.origin.Load().(string) }

// gone reports whether the folder has been removed on the host. A removed folder that is a
// mount still exists, but has a link count of zero and cannot be written to.
func (w *workdir) gone() bool {
	var st syscall.Stat_t
	err := syscall.Stat(w.path, &st)
	return errors.Is(err, syscall.ENOENT) || err == nil && st.Nlink == 0
}

// clearOrigin empties the marker, so that a new folder at the workdir's path is not mistaken
// for the old workdir.
func (w *workdir) clearOrigin() error {
	if w.marker == nil {
		return nil
	}
	return errors.Join(w.marker.Truncate(0), w.marker.Sync())
}

// serve runs a transfer until its server hangs up or another transfer begins. The later
// transfer wins because the earlier one's server may be frozen, and may have lost its
// session.
func (w *workdir) serve(stream io.ReadWriter, h header) (reply, error) {
	ctx, cancel := context.WithCancelCause(context.Background())
	defer cancel(nil)
	earlier := w.latest.Swap(&cancel)
	if earlier != nil {
		(*earlier)(errors.New("a later save or restore took its place"))
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return reply{}, context.Cause(ctx)
	}
	t := newTransfer(ctx, stream, cancel)
	if h.Kind == kindSave {
		return w.save(t, h.Transfer)
	}
	err := w.restore(t, h.Transfer)
	return reply{Origin: w.currentOrigin()}, err
}

func (w *workdir) restore(t *transfer, head transferHead) error {
	if w.currentOrigin() != "" {
		return nil
	}
	intake := guard.NewIntake(w.path)
	next := func() (blob.Blob, error) {
		if err := intake.Admit(0); err != nil {
			return blob.Blob{}, err
		}
		return t.receiveBlob()
	}
	if !head.Adopt {
		if err := w.files.Restore(head.Root, next); err != nil {
			return err
		}
	}
	origin := rand.Text()
	if w.marker != nil {
		// Sync the marker: if a power cut lost it, the next start would restore over later work.
		_, err := w.marker.WriteAt([]byte(origin+"\n"), 0)
		if err = cmp.Or(err, w.marker.Sync()); err != nil {
			return fmt.Errorf("mark the workspace as restored: %w", err)
		}
	}
	w.origin.Store(origin)
	return nil
}

func (w *workdir) save(t *transfer, head transferHead) (reply, error) {
	if w.currentOrigin() == "" {
		return reply{}, errors.New("it may be incomplete; restore it first")
	}
	root, err := w.saveFiles(head.Root, &remote{t, time.Now()}, head.Limit)
	if errors.Is(err, checkpoint.ErrTooLarge) {
		return reply{Refusal: err.Error(), TooLarge: true}, nil
	}
	if err != nil {
		return reply{}, err
	}
	return reply{Root: root}, t.flush()
}

// saveFiles needs w.mu held.
func (w *workdir) saveFiles(base blob.Hash, to checkpoint.Remote, limit int64) (blob.Hash, error) {
	fitted := w.files.HomeTooLarge == nil
	root, err := w.files.Save(base, to, limit)
	switch tooLarge := w.files.HomeTooLarge; {
	case tooLarge == nil:
		w.homeNote.Store(nil)
	case fitted:
		sizes := strings.TrimPrefix(tooLarge.Error(), checkpoint.ErrTooLarge.Error()+": ")
		w.homeNote.Store(new("[Changes to the home folder are no longer saved, because it is too large together with the workspace: " +
			sizes + ". The workspace is still saved. Remove files from the home folder, or move them to ~/.cache.]"))
	}
	return root, err
}

// annotate tells the model, once, that the home folder has outgrown checkpoints.
func (w *workdir) annotate(result sandbox.Result, byModel bool) sandbox.Result {
	if !byModel {
		return result
	}
	if note := w.homeNote.Swap(nil); note != nil {
		result.Content = append(result.Content, model.TextBlock(*note))
	}
	return result
}

// A remote is the guest's client for a server's [checkpoint.Receiver].
type remote struct {
	*transfer
	lastHeartbeat time.Time
}

func (r *remote) Put(b blob.Blob) error { return r.queueBlob(b) }

func (r *remote) Get(path checkpoint.Path) (blob.Blob, error) {
	if err := r.send(append([]byte{tagGet}, path...)); err != nil {
		return blob.Blob{}, err
	}
	return r.receiveBlob()
}

func (r *remote) Tick() error {
	if time.Since(r.lastHeartbeat) < heartbeatInterval {
		return context.Cause(r.ctx)
	}
	r.lastHeartbeat = time.Now()
	return r.send([]byte{tagHeartbeat})
}
