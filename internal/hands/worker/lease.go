package worker

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/wire"
)

var (
	errLeaseExpired = errors.New("the server could not be reached before the lease ran out")
	errStopped      = errors.New("the server has stopped the work item")
)

// A lease is the right to run one session's calls.
type lease struct {
	server remote
	path   string // the work item's
	ttl    time.Duration
	last   string // the last heartbeat, which the next one must name
}

// during runs fn with a context that ends before the lease can expire. It releases the work
// item only after fn returns, so nothing is running here once the server has closed the
// calls.
func (l *lease) during(ctx context.Context, fn func(context.Context) error) error {
	held, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	l.last = wire.NoHeartbeat
	expiry := time.AfterFunc(l.ttl*3/4, func() { lose(errLeaseExpired) })
	defer expiry.Stop()
	if err := l.renew(held, expiry); err != nil && !errors.Is(err, errStopped) {
		return err // another worker may have the item, so we must not stop it
	} else if err != nil {
		lose(err)
	}
	var beating sync.WaitGroup
	beating.Go(func() {
		for held.Err() == nil {
			select {
			case <-time.After(l.ttl / 6):
				if err := l.renew(held, expiry); err != nil {
					lose(err)
				}
			case <-held.Done():
			}
		}
	})
	if held.Err() == nil {
		lose(fn(held))
	}
	beating.Wait()
	if cause := context.Cause(held); status(cause) != http.StatusPreconditionFailed {
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), maxBackoff)
		defer cancel()
		_ = l.server.request(limited, http.MethodPost, l.path+"/stop", wire.StopWork{Force: true}, nil) // if this fails, the lease expires
	}
	return context.Cause(held)
}

func (l *lease) renew(ctx context.Context, expiry *time.Timer) error {
	var beat wire.Heartbeat
	var sent time.Time
	err := l.server.retry(ctx, func() error {
		query := url.Values{"desired_ttl_seconds": {strconv.Itoa(int(l.ttl.Seconds()))}}
		if l.last != "" {
			query.Set("expected_last_heartbeat", l.last)
		}
		// If the reply is lost, a retry could not tell our own heartbeat from another worker's.
		// So once the item is ours, a retry relies on the item's token alone.
		sent = time.Now()
		if l.last != wire.NoHeartbeat {
			l.last = ""
		}
		limited, cancel := context.WithTimeout(ctx, l.ttl/4)
		defer cancel()
		return l.server.request(limited, http.MethodPost, l.path+"/heartbeat?"+query.Encode(), nil, &beat)
	})
	if err == nil && !beat.Extended {
		return errStopped
	}
	l.last = beat.Last
	if err == nil {
		expiry.Reset(time.Until(sent.Add(time.Duration(beat.TTL) * time.Second * 3 / 4)))
	}
	return err
}
