package guest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/guest/checkpoint"
)

// stallLimit is how long a transfer may make no progress while its guest still answers
// pings.
var stallLimit = 2 * time.Minute

// Origin is a random id that the workdir gets when it is restored or adopted. It is empty
// until then, and afterwards lasts as long as the files do.
func (l *Link) Origin() string {
	origin, _ := l.origin.Load().(string)
	return origin
}

// Restore fills a workdir that has no origin with the tree root, or empties it if root is
// zero. A workdir that already has an origin is left as it is.
func (l *Link) Restore(ctx context.Context, root blob.Hash, from blob.Store) error {
	return l.restore(ctx, transferHead{Root: root}, from)
}

// Adopt assigns an origin to a workdir that has none, and keeps the files in it. It is for a
// sandbox with no checkpoint. Check [Link.CanAdopt] first.
func (l *Link) Adopt(ctx context.Context) error {
	return l.restore(ctx, transferHead{Adopt: true}, nil)
}

// CanAdopt is false for a guest of the first release, which would treat [Link.Adopt] as a
// request to empty the workdir.
func (l *Link) CanAdopt() bool { return l.adopts }

func (l *Link) restore(ctx context.Context, head transferHead, from blob.Store) error {
	root := head.Root
	r, err := l.transfer(ctx, kindRestore, head, func(t *transfer, progress func()) ([]byte, error) {
		if root == (blob.Hash{}) {
			return t.receive()
		}
		// Wait for the reply while sending, because a guest that refuses stops reading.
		ctx, stop := context.WithCancelCause(t.ctx)
		t.ctx = ctx
		fed := make(chan struct{})
		defer func() { stop(nil); <-fed }()
		go func() {
			defer close(fed)
			err := checkpoint.Stream(ctx, root, from, func(b blob.Blob) error {
				progress()
				return t.queueBlob(b)
			})
			if err == nil {
				err = t.flush()
			}
			if err != nil {
				stop(err)
			}
		}()
		return t.receive()
	})
	if err == nil && (r.Origin == "" || len(r.Origin) > maxInstance) {
		err = errors.New("the sandbox's guest gave no usable origin")
	}
	if err == nil {
		l.origin.Store(r.Origin)
	}
	return err
}

// Save stores the workdir as a tree that shares all it can with base, which
// may be zero. Past the limit in bytes it fails with [checkpoint.ErrTooLarge].
func (l *Link) Save(ctx context.Context, base blob.Hash, to blob.Store, limit int64) (checkpoint.Summary, error) {
	receiver := checkpoint.NewReceiver(ctx, base, to, limit)
	r, err := l.transfer(ctx, kindSave, transferHead{Root: base, Limit: limit}, func(t *transfer, progress func()) ([]byte, error) {
		for {
			frame, err := t.receive()
			if err != nil || frame[0] == tagReply {
				return frame, err
			}
			if err := serveSave(t, receiver, frame); err != nil {
				return nil, err
			}
			progress()
		}
	})
	if err != nil {
		return checkpoint.Summary{}, err
	}
	return receiver.Finish(r.Root)
}

func serveSave(t *transfer, receiver *checkpoint.Receiver, frame []byte) error {
	switch frame[0] {
	case tagHeartbeat:
		return nil
	case tagGet:
		b, err := receiver.Get(frame[1:])
		if err != nil {
			return err
		}
		return errors.Join(t.queueBlob(b), t.flush())
	}
	b, err := parseBlob(frame)
	if err != nil {
		return fmt.Errorf("the sandbox's guest sent %w", err)
	}
	return receiver.Put(b)
}

// transfer opens a stream, calls run to exchange frames until the reply's frame arrives, and
// decodes the reply.
func (l *Link) transfer(ctx context.Context, kind string, head transferHead, run func(t *transfer, progress func()) ([]byte, error)) (*reply, error) {
	stream, err := l.mux.OpenStream()
	if err != nil {
		return nil, fmt.Errorf("reach the sandbox's guest: %w", err)
	}
	defer stream.Close()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	stall := stallLimit
	watchdog := time.AfterFunc(stall, func() { cancel(fmt.Errorf("the transfer has stood still for %v", stall)) })
	defer watchdog.Stop()

	t := newTransfer(ctx, stream, cancel)
	var frame []byte
	if err = t.send(encode(header{Version: version, Kind: kind, Transfer: head})); err == nil {
		frame, err = run(t, func() { watchdog.Reset(stall) })
	}
	var r reply
	switch {
	case err != nil && l.mux.IsClosed():
		return nil, errors.New("the link is down: the sandbox has ended or stopped answering")
	case err != nil:
		return nil, err
	case len(frame) > maxHeader || json.Unmarshal(frame, &r) != nil:
		return nil, errors.New("the sandbox's guest sent a malformed reply")
	case r.TooLarge:
		// The model and the client are shown this, so it is cut and escaped.
		sizes := fmt.Sprintf("%.200q", strings.TrimPrefix(r.Refusal, checkpoint.ErrTooLarge.Error()+": "))
		return nil, fmt.Errorf("%w: %s", checkpoint.ErrTooLarge, sizes[1:len(sizes)-1])
	case r.Refusal != "":
		return nil, fmt.Errorf("the sandbox's guest could not %s %s: %.300q", kind, cmp.Or(head.Folder, "the workspace"), r.Refusal)
	}
	return &r, nil
}
