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
	errLapsed    = errors.New("the server could not be reached before the lease ran out")
	errDismissed = errors.New("the server has stopped the work item")
)

// A lease is the right to run one session's calls.
type lease struct {
	server remote
	path   string // the work item's
	term   time.Duration
	last   string // the heartbeat that the next one follows
}

// during runs fn with a context that ends before the lease can have. Only then does
// it give the item up, so nothing runs here once the server has closed the calls.
func (l *lease) during(ctx context.Context, fn func(context.Context) error) error {
	held, lose := context.WithCancelCause(ctx)
	defer lose(nil)
	l.last = wire.NoHeartbeat
	lapse := time.AfterFunc(l.term*3/4, func() { lose(errLapsed) })
	defer lapse.Stop()
	if err := l.renew(held, lapse); err != nil && !errors.Is(err, errDismissed) {
		return err // the item may be another's, so it is not ours to stop
	} else if err != nil {
		lose(err)
	}
	var beating sync.WaitGroup
	beating.Go(func() {
		for held.Err() == nil {
			select {
			case <-time.After(l.term / 6):
				if err := l.renew(held, lapse); err != nil {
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
		limited, cancel := context.WithTimeout(context.WithoutCancel(ctx), longestPause)
		defer cancel()
		_ = l.server.ask(limited, http.MethodPost, l.path+"/stop", wire.StopWork{Force: true}, nil) // or else it runs out
	}
	return context.Cause(held)
}

func (l *lease) renew(ctx context.Context, lapse *time.Timer) error {
	var beat wire.Heartbeat
	var sent time.Time
	err := l.server.persist(ctx, func() error {
		query := url.Values{"desired_ttl_seconds": {strconv.Itoa(int(l.term.Seconds()))}}
		if l.last != "" {
			query.Set("expected_last_heartbeat", l.last)
		}
		// If the reply is lost, a repeat could not tell our own beat from another
		// worker's. Once the item is ours, its token says enough.
		sent = time.Now()
		if l.last != wire.NoHeartbeat {
			l.last = ""
		}
		limited, cancel := context.WithTimeout(ctx, l.term/4)
		defer cancel()
		return l.server.ask(limited, http.MethodPost, l.path+"/heartbeat?"+query.Encode(), nil, &beat)
	})
	if err == nil && !beat.Extended {
		return errDismissed
	}
	l.last = beat.Last
	if err == nil {
		lapse.Reset(time.Until(sent.Add(time.Duration(beat.TTL) * time.Second * 3 / 4)))
	}
	return err
}
