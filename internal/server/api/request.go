package api

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"time"

	"github.com/wakeful/wakeful/internal/egress/vault"
	"github.com/wakeful/wakeful/internal/quota/fair"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/sessions"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
)

const (
	maxBody = 32 << 20

	// transferLimit is how long a client may take over a body or a write.
	transferLimit = 5 * time.Minute
)

// A handler serves an authenticated request. It writes nothing if it fails.
type handler func(http.ResponseWriter, *request) error

type request struct {
	*http.Request
	store     *store.Store
	vault     *vault.Vault
	tenant    string
	hold      *fair.Hold  // the request's share of the in-flight budget
	parameter string      // the query parameter that a change accepts, if any
	work      *store.Work // if it came with a work item's token
	bodySize  int64       // once a JSON body has been read
	admitted  bool        // the quota and the disk were checked, and have room
}

func (r *request) id() string { return r.PathValue("id") }

func (r *request) view() store.View { return r.store.View(r.Context(), r.tenant) }

// head returns the head of the session which the path names.
func (r *request) head() (*store.Head, error) { return sessions.Head(r.view(), r.id()) }

func (r *request) describe() string { return wire.Quote(r.Method + " " + r.URL.Path) }

// read adapts a function that only reads. The function must call the query's done method
// once it has asked for every parameter that it knows.
func read[Out any](fn func(r *request, q *query) (Out, error)) handler {
	return func(w http.ResponseWriter, r *request) error {
		reply, err := r.buildReply(func() ([]byte, error) {
			out, err := fn(r, parseQuery(r))
			if err != nil {
				return nil, err
			}
			return wire.JSON(out), nil
		})
		if err == nil {
			writeJSON(w, http.StatusOK, reply)
		}
		return err
	}
}

// noBody is the body of a request that takes none.
type noBody struct{}

// change adapts a function that writes. The body is checked before the
// transaction begins, and the reply is stored in it under the request's
// Idempotency-Key, so that a repeat finds both the effect and the reply or
// neither.
func change[In, Out any](fn func(tx *store.Tx, id string, in *In) (Out, error)) handler {
	return changeAt(func(tx *store.Tx, r *request, in *In) (Out, error) { return fn(tx, r.id(), in) })
}

// changeAt is [change] for a function that needs more of the path than its id.
func changeAt[In, Out any](fn func(tx *store.Tx, r *request, in *In) (Out, error)) handler {
	return changeAfter(nil, fn)
}

// changeAfter is [changeAt] with a first step, prepare, for work that is too slow for a
// transaction. A repeated request whose reply is stored skips prepare.
func changeAfter[In, Out any](prepare func(*request, *In) error, fn func(tx *store.Tx, r *request, in *In) (Out, error)) handler {
	return func(w http.ResponseWriter, r *request) error {
		reply, err := commit(w, r, prepare, fn)
		if err == nil {
			writeJSON(w, http.StatusOK, reply)
		}
		return err
	}
}

// commit does the work of [changeAfter], and returns the reply without sending it.
func commit[In, Out any](w http.ResponseWriter, r *request, prepare func(*request, *In) error, fn func(*store.Tx, *request, *In) (Out, error)) ([]byte, error) {
	in := new(In)
	body, err := decodeBody(w, r, in)
	if err != nil {
		return nil, err
	}
	key, hash, err := idempotency(r, body, in)
	if err != nil {
		return nil, err
	}
	if prepare != nil {
		if seen, err := hasReceipt(r, key); err != nil {
			return nil, err
		} else if seen {
			return once[Out](w, r, r.id(), key, hash, nil)
		}
		if err := prepare(r, in); err != nil {
			return nil, err
		}
	}
	return once(w, r, r.id(), key, hash, func(tx *store.Tx) (Out, error) { return fn(tx, r, in) })
}

// withParameter lets a change accept one query parameter.
func withParameter(parameter string, h handler) handler {
	return func(w http.ResponseWriter, r *request) error {
		r.parameter = parameter
		return h(w, r)
	}
}

// decodeBody checks the request of a change, and returns its body.
func decodeBody(w http.ResponseWriter, r *request, into any) ([]byte, error) {
	q := parseQuery(r)
	if r.parameter != "" {
		q.text(r.parameter)
	}
	if err := q.done(); err != nil {
		return nil, err
	}
	body, err := readBody(w, r)
	if err != nil {
		return nil, err
	}
	r.bodySize = int64(len(body))
	return body, wire.Decode(body, into)
}

func readBody(w http.ResponseWriter, r *request) ([]byte, error) {
	tooLarge := withStatus(http.StatusRequestEntityTooLarge, "the body exceeds the limit of %d MB", maxBody>>20)
	if r.ContentLength > maxBody {
		return nil, tooLarge
	}
	if encoding := r.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return nil, refusal.Invalid("Content-Encoding: %s is not supported; send the body as it is", wire.Quote(encoding))
	}
	control := http.NewResponseController(w)
	_ = control.SetReadDeadline(time.Now().Add(transferLimit)) // not every server has deadlines
	body, err := io.ReadAll(http.MaxBytesReader(w, keptBody{r.Body, r}, maxBody))
	if _, ok := errors.AsType[*http.MaxBytesError](err); ok {
		return nil, tooLarge
	}
	if err != nil {
		return nil, refusal.Invalid("the body could not be read: %v", err)
	}
	_ = control.SetReadDeadline(time.Time{})
	return body, nil
}

func writeJSON(w http.ResponseWriter, status int, body []byte) {
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferLimit))
	w.WriteHeader(status)
	_, _ = w.Write(body) // an error means that the client has left
}
