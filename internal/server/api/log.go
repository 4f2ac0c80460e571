package api

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func (a *api) logRoutes() map[string]handler {
	return map[string]handler{
		"GET /wakeful/v1/sessions/{id}/events":  read(readLog),
		"GET /wakeful/v1/sessions/{id}/context": a.showContext,
		"POST /wakeful/v1/sessions/{id}/wake":   a.wake,
	}
}

// A logPage has no cursor, because the position of its last event serves as one.
type logPage struct {
	Data    []json.RawMessage `json:"data"`
	HasMore bool              `json:"has_more"`
}

// logViewpoint is [viewpoint] that also accepts the grader's thread, which the API's own
// routes do not show.
func (r *request) logViewpoint(threadID string) (wire.Viewpoint, error) {
	if threadID == session.GraderThread {
		_, err := r.head()
		return session.GraderThread, err
	}
	_, from, err := viewpoint(r.view(), r.id(), threadID)
	return from, err
}

func readLog(r *request, q *query) (page logPage, err error) {
	threadID := q.text("thread_id")
	after := q.text("after")
	before := q.text("before")
	limit := q.number("limit", 1000, 1000)
	filter := session.Query{
		Public: true, Types: q.list("types", eventTypes...), Last: q.number("last", 0, 1000),
		Desc: q.oneOf("order", "asc", "desc") == "desc", Limit: limit + 1, MaxBytes: maxPageBytes,
	}
	if err := q.done(); err != nil {
		return page, err
	}
	from, err := r.logViewpoint(threadID)
	if err != nil {
		return page, err
	}
	if filter.After, err = r.position("after", after); err != nil {
		return page, err
	}
	if filter.Before, err = r.position("before", before); err != nil {
		return page, err
	}
	if before != "" {
		filter.Before = max(filter.Before, 1) // the store takes 0 for no bound
	}

	entries, err := r.view().Entries(r.id(), from.Narrow(filter))
	page.Data = []json.RawMessage{}
	size := 0
	for _, e := range entries[:min(len(entries), limit)] {
		page.Data = append(page.Data, append(fmt.Appendf(nil, `{"position":%d,`, e.Seq), from.Event(e)[1:]...))
		size += len(e.Body) + len(e.Private)
	}
	page.HasMore = len(entries) > limit || size >= maxPageBytes
	return page, err
}

// position reads a parameter that holds a position or an event's id, or nothing.
func (r *request) position(name, ref string) (int64, error) {
	if ref == "" {
		return 0, nil
	}
	if strings.Trim(ref, "+-.0123456789") != "" {
		e, err := r.publicEvent(ref)
		return e.Seq, err
	}
	n, err := strconv.ParseUint(ref, 10, 63)
	if err != nil {
		return 0, wire.Invalid(name, "must be an event's id, or a position from 0 up, not %s", wire.Quote(ref))
	}
	return int64(n), nil
}

// publicEvent returns an event by its id. It reports a private entry as not found.
func (r *request) publicEvent(id string) (session.Entry, error) {
	e, err := r.view().Entry(r.id(), id)
	if errors.Is(err, store.ErrNotFound) || err == nil && !e.Public() {
		return e, refusal.NotFound("this session has no event with the id %s; one that is still queued has no place in the log yet", wire.Quote(id))
	}
	return e, err
}

// A modelRequest is a [model.Request], and the span that it began with.
type modelRequest struct {
	Type     string `json:"type"`
	StartID  string `json:"model_request_start_id"`
	Position int64  `json:"position"`

	Model        string         `json:"model"`
	Effort       string         `json:"effort,omitempty"`
	InferenceGeo string         `json:"inference_geo,omitempty"`
	Speed        string         `json:"speed,omitempty"`
	System       string         `json:"system"`
	Tools        []model.Tool   `json:"tools"`
	Messages     []modelMessage `json:"messages"`
}

type modelMessage struct {
	Role    model.Role        `json:"role"`
	Content []json.RawMessage `json:"content"`
}

func (a *api) showContext(w http.ResponseWriter, r *request) error {
	// No other route shows thinking or summaries, and a member could ask the model for them.
	if role := r.caller().Role; role != wire.Member && role != wire.Admin {
		return refusal.Forbidden("a model request holds the model's thinking, which a %s key may not see; use a member or admin key", role)
	}
	q := parseQuery(r)
	eventID := q.text("event_id")
	threadID := q.text("thread_id")
	format := q.oneOf("format", "neutral", "provider")
	if err := q.done(); err != nil {
		return err
	}
	from, err := r.logViewpoint(threadID)
	if err != nil {
		return err
	}
	start, err := r.requestStart(eventID, from)
	if err != nil {
		return err
	}
	req, err := a.Request(r.Context(), r.tenant, r.id(), start.Seq)
	if err != nil {
		return refusal.OrMissing(err, "session", r.id())
	}
	if req == nil {
		return refusal.NotFound("the session's harness makes no request of the span %s", wire.Quote(start.ID))
	}
	var body []byte
	if format != "provider" {
		body = wire.JSON(neutralRequest(start, req))
	} else if body, err = a.providerRequest(req); err != nil {
		return err
	}
	writeJSON(w, http.StatusOK, body)
	return nil
}

// requestStart returns the start of the model call that an event is part of. With no
// eventID, it returns the start of the thread's latest call.
func (r *request) requestStart(eventID string, from wire.Viewpoint) (session.Entry, error) {
	starts := session.Query{Types: []string{session.RequestStart}, Public: true, Desc: true, Limit: 1}
	if eventID != "" {
		e, err := r.publicEvent(eventID)
		if err != nil {
			return e, err
		}
		if !ofModelCall(e) {
			return e, wire.Invalid("event_id", "this %s is no part of a model call; name a call's span, or an event of its reply", e.Type)
		}
		starts.Before = e.Seq + 1
		from = wire.Viewpoint(e.Thread)
	}
	found, err := r.view().Entries(r.id(), from.Narrow(starts))
	if err != nil {
		return session.Entry{}, err
	}
	if len(found) == 0 {
		return session.Entry{}, refusal.NotFound("this session has not called a model yet; send it a message first")
	}
	return found[0], nil
}

func ofModelCall(e session.Entry) bool {
	switch e.Type {
	case session.RequestStart, session.RequestEnd, session.AgentThinking, session.AgentMessage,
		session.AgentToolUse, session.AgentMCPToolUse, session.AgentCustomToolUse:
		return true
	}
	return e.Type == session.AgentCompacted && wire.As[prompt.Compaction](e.Private).Summary != ""
}

func neutralRequest(start session.Entry, req *model.Request) modelRequest {
	out := modelRequest{
		Type: "model_request", StartID: start.ID, Position: start.Seq,
		Model: req.Model, Effort: req.Effort, InferenceGeo: req.InferenceGeo, Speed: req.Speed, System: req.System,
		Tools: append([]model.Tool{}, req.Tools...), Messages: make([]modelMessage, len(req.Messages)),
	}
	for i, m := range req.Messages {
		out.Messages[i] = modelMessage{m.Role, m.Content}
	}
	return out
}

func (a *api) providerRequest(req *model.Request) ([]byte, error) {
	if encoder, ok := a.Models.(model.Encoder); ok {
		if body, err := encoder.Encode(req); !errors.Is(err, errors.ErrUnsupported) {
			return body, err
		}
	}
	return nil, wire.Invalid("format", "no provider of %s here can show what it sends; leave format out for the provider-neutral request", wire.Quote(req.Model))
}

// wake changes nothing itself, so a repeat needs no receipt.
func (a *api) wake(w http.ResponseWriter, r *request) error {
	if _, err := decodeBody(w, r, new(noBody)); err != nil {
		return err
	}
	head, err := r.head()
	if err != nil {
		return err
	}
	a.Wake(head.ID)
	writeJSON(w, http.StatusOK, wire.JSON(map[string]any{"type": "session_wake", "id": head.ID, "status": head.Status(), "position": head.Seq}))
	return nil
}
