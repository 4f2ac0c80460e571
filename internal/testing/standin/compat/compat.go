// Package compat is a strict stand-in for OpenAI's Chat Completions and Responses
// APIs, for tests.
//
// It refuses what OpenAI or a common chat template is documented to refuse, and
// can take on another [Service]'s rules. It takes its replies from the same
// responders as package standin. It shares no code with the adapter, so that it can
// catch that adapter's mistakes.
package compat

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

// Model is the one model that a [Server] lists. It answers to any name.
const Model = "local-1"

const maxBodyBytes = 32 << 20

type object = map[string]any

// Config holds a [Server]'s settings.
type Config struct {
	Key string // the key to require, if any

	Service Service // by default OpenAI

	// Window is the context window in tokens, if there is one. The server lists
	// it and refuses a request over it, as vLLM does.
	Window int
	// Cuts has the server keep its window to itself, and cut a prompt to fit it.
	Cuts bool

	// Respond decides the reply to each valid request. The default is [standin.Shell].
	Respond func(*standin.Request) standin.Reply
}

// A Server serves /v1/chat/completions, /v1/responses and /v1/models.
type Server struct {
	cfg Config

	mu       sync.Mutex
	requests []*standin.Request
	refusals []error
	last     []json.RawMessage // the messages in the cache
}

// A request is what either API's checks make of a body.
type request struct {
	standin.Request
	limit   int
	raw     []json.RawMessage // its messages
	media   int               // the bytes of data URLs
	open    []string          // calls that have no result yet
	usage   bool              // Chat: it asks for usage
	reasons bool              // Responses: it asks for encrypted reasoning
}

// New returns a server with an empty cache.
func New(cfg Config) *Server {
	if cfg.Respond == nil {
		cfg.Respond = standin.Shell
	}
	return &Server{cfg: cfg}
}

// Requests returns the requests accepted so far, in order.
func (s *Server) Requests() []*standin.Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Refusals returns the errors given to invalid requests.
func (s *Server) Refusals() []error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refusals)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch route := r.Method + " " + r.URL.Path; {
	case !s.authorized(r.Header):
		fail(w, &standin.Error{Status: http.StatusUnauthorized, Code: "invalid_api_key"})
	case s.cfg.Service == Azure && azureRoute(r):
		s.generate(w, r, readChat, (*stream).chat)
	case s.cfg.Service == Azure:
		fail(w, &standin.Error{Status: http.StatusNotFound, Message: "Resource not found"})
	case route == "GET /v1/models":
		entry := object{"id": Model, "object": "model"}
		if s.cfg.Window > 0 && !s.cfg.Cuts {
			entry["max_model_len"] = s.cfg.Window
		}
		writeJSON(w, http.StatusOK, object{"object": "list", "data": []object{entry}})
	case route == "POST /v1/chat/completions":
		s.generate(w, r, readChat, (*stream).chat)
	case route == "POST /v1/responses":
		s.generate(w, r, readResponses, (*stream).response)
	default:
		fail(w, &standin.Error{Status: http.StatusNotFound})
	}
}

func (s *Server) authorized(h http.Header) bool {
	if s.cfg.Service == Azure {
		return h.Get("Api-Key") == s.cfg.Key
	}
	return s.cfg.Key == "" || h.Get("Authorization") == "Bearer "+s.cfg.Key
}

func (s *Server) generate(w http.ResponseWriter, r *http.Request, read func(*request) error, send func(*stream)) {
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes))
	if err != nil {
		return
	}
	req := &request{Request: standin.Request{Header: r.Header, Body: body}}
	cached, err := s.admit(req, cmp.Or(read(req), s.cfg.Service.check(r, gjson.ParseBytes(body))))
	if err != nil {
		fail(w, &standin.Error{Status: http.StatusBadRequest, Message: err.Error()})
		return
	}
	reply := s.cfg.Respond(&req.Request)
	if reply.Error != nil {
		fail(w, reply.Error)
		return
	}
	w.Header().Set("Content-Type", "text/event-stream")
	send(&stream{ctx: r.Context(), w: w, service: s.cfg.Service, req: req, reply: reply, cached: cached})
}

// admit records req or its refusal, and returns how many of its tokens were cached.
func (s *Server) admit(req *request, err error) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	req.Tokens = tokens(len(req.Body) - req.media)
	switch window := s.cfg.Window; {
	case err != nil || window == 0:
	case s.cfg.Cuts:
		req.Tokens = min(req.Tokens, window)
		s.last = nil
	case req.Tokens+req.limit > window:
		err = fmt.Errorf("This model's maximum context length is %d tokens. However, you requested %d tokens (%d in the messages, %d in the completion).", //nolint:revive,staticcheck // vLLM's words
			window, req.Tokens+req.limit, req.Tokens, req.limit)
	}
	if err != nil {
		s.refusals = append(s.refusals, err)
		return 0, err
	}
	shared := 0
	for i := 0; i < min(len(s.last), len(req.raw)) && bytes.Equal(s.last[i], req.raw[i]); i++ {
		shared += len(req.raw[i])
	}
	s.last, s.requests = req.raw, append(s.requests, &req.Request)
	req.Number = len(s.requests)
	return min(tokens(shared), req.Tokens), nil
}

func tokens(size int) int { return (size + 3) / 4 }

func fail(w http.ResponseWriter, e *standin.Error) {
	if e.RetryAfter != "" {
		w.Header().Set("Retry-After", e.RetryAfter)
	}
	kind := "invalid_request_error"
	if e.Status >= http.StatusInternalServerError {
		kind = "server_error"
	}
	writeJSON(w, e.Status, object{"error": object{"message": cmp.Or(e.Message, http.StatusText(e.Status)), "type": kind, "code": e.Code}})
}

func writeJSON(w http.ResponseWriter, status int, v any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(v) // fails only if the client has left
}
