// Package standin is a strict stand-in for the Messages API, for tests and
// benchmarks.
//
// It refuses what the real service is documented to refuse, with the same
// status and shape of error, signs the thinking that it sends, and reports
// usage as a prompt cache would. A Go function decides each reply. It shares no
// code or tables with the Anthropic adapter, so that it can catch that adapter's
// mistakes. A [Server] serves only streaming requests with client tools;
// [Bedrock] and [Vertex] put it behind a cloud's routes and credentials;
// [WebSearch] and [SearXNG] stand in for the two back ends of web_search.
package standin

import (
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"

	"github.com/wakeful/wakeful/model"
)

// Config holds a [Server]'s settings.
type Config struct {
	Key    string // the key to require; empty accepts any key, but not none
	Window int    // the context window in tokens; zero for the model's own

	// Workspace, if set, makes the key one that spans workspaces, of which a request
	// has to name this one.
	Workspace string

	// Respond decides the reply to each valid request, and may be called
	// concurrently. The default is [Shell].
	Respond func(*Request) Reply

	// Forget keeps accepted requests from being recorded, for benchmarks.
	Forget bool
}

// A Server serves POST /v1/messages and GET /v1/models/{id}.
type Server struct {
	cfg Config

	mu       sync.Mutex
	accepted int
	requests []*Request
	refusals []*Error
	usage    model.Usage
	cache    cache
	paused   map[digest]bool // conversations whose reply stopped with pause_turn
}

// New returns a server with an empty cache.
func New(cfg Config) *Server {
	if cfg.Respond == nil {
		cfg.Respond = Shell
	}
	return &Server{cfg: cfg, cache: cache{}, paused: map[digest]bool{}}
}

// Requests returns the requests accepted so far, in order.
func (s *Server) Requests() []*Request {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.requests)
}

// Refusals returns the errors given to invalid requests. Faults that a [Reply]
// asked for are not among them.
func (s *Server) Refusals() []*Error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.refusals)
}

// Usage returns the total over the replies that were sent to their end.
func (s *Server) Usage() model.Usage {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.usage
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if id, ok := strings.CutPrefix(r.URL.Path, "/v1/models/"); ok && r.Method == http.MethodGet {
		s.describe(w, r, id)
		return
	}
	req, err := s.read(r)
	if err == nil {
		err = s.admit(req)
	}
	if refusal, ok := errors.AsType[*Error](err); ok {
		s.mu.Lock()
		s.refusals = append(s.refusals, refusal)
		s.mu.Unlock()
		refusal.write(w)
	}
	if err != nil {
		return
	}

	reply := s.cfg.Respond(req)
	st := stream{ctx: r.Context(), w: w, req: req, reply: reply}
	if reply.Error != nil {
		if st.awaitGate() {
			reply.Error.write(w)
		}
		return
	}
	s.mu.Lock()
	st.usage = s.cache.account(req)
	st.usage.Speed = req.Speed
	s.mu.Unlock()
	if st.sendContent() {
		// Before the last event, so that a client that has the reply finds it counted.
		s.finish(req, reply, st.usage)
		st.sendEnd()
	}
}

// read checks a request. An error other than an [*Error] means the client left.
func (s *Server) read(r *http.Request) (*Request, error) {
	if err := checkHead(r, s.cfg.Key); err != nil {
		return nil, err
	}
	if s.cfg.Workspace != "" && r.Header.Get("Anthropic-Workspace-Id") != s.cfg.Workspace {
		return nil, &Error{Status: http.StatusBadRequest, Message: "anthropic-workspace-id is required when authenticating with an identity-linked API key"}
	}
	body, err := io.ReadAll(io.LimitReader(r.Body, maxBodyBytes+1))
	if err != nil {
		return nil, err
	}
	req, err := Rules{Window: s.cfg.Window, Paused: true}.Check(body)
	if err != nil {
		return nil, err
	}
	betas := strings.Join(r.Header.Values("Anthropic-Beta"), ",")
	if req.Speed == "fast" && req.traits.fastIsBeta && !strings.Contains(betas, "fast-mode-2026-02-01") {
		return nil, invalid("speed", "Extra inputs are not permitted")
	}
	req.Header = r.Header
	return req, nil
}

// checkHead checks a request's route and headers. An empty want accepts any key.
func checkHead(r *http.Request, want string) error {
	if r.Method != http.MethodPost || r.URL.Path != "/v1/messages" {
		return &Error{Status: http.StatusNotFound, Message: "no such route: " + r.Method + " " + r.URL.Path}
	}
	return checkHeaders(r.Header, want)
}

func checkHeaders(h http.Header, want string) error {
	key := h.Get("X-Api-Key")
	if token, ok := strings.CutPrefix(h.Get("Authorization"), "Bearer "); ok {
		key = token
	}
	switch {
	case key == "" || want != "" && key != want:
		return &Error{Status: http.StatusUnauthorized, Message: "invalid API key"}
	case h.Get("Anthropic-Version") == "":
		return invalid("anthropic-version", "header is required")
	}
	return nil
}

// admit applies the one rule that depends on earlier replies, and records req.
func (s *Server) admit(req *Request) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if req.endsOnAssistant() && !s.paused[req.signer.prefix] {
		return errPrefill()
	}
	s.accepted++
	req.Number = s.accepted
	if !s.cfg.Forget {
		s.requests = append(s.requests, req)
	}
	return nil
}

func (s *Server) finish(req *Request, reply Reply, u model.Usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.usage.Input += u.Input
	s.usage.Output += u.Output
	s.usage.CacheRead += u.CacheRead
	s.usage.CacheWrite += u.CacheWrite
	if reply.Stop == "pause_turn" {
		s.paused[req.signer.prefix] = true
	}
}
