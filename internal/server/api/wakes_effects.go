package api

import (
	"encoding/json"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/wakeful/wakeful/internal/format/modelapi"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/service/wakes"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/outside"
	"github.com/wakeful/wakeful/model"
)

// effect adapts a function that makes an effect of a body.
func effect[In any](a *api, build func(*In) outside.Effect) handler {
	return func(w http.ResponseWriter, r *request) error {
		in := new(In)
		if _, err := decodeBody(w, r, in); err != nil {
			return err
		}
		answer, err := a.perform(w, r, wakes.Request{Effect: build(in)})
		if err != nil {
			return err
		}
		var reply any = wire.EffectDone{Type: "effect", ID: answer.Effect}
		if answer.Result != nil {
			reply = answer.Result
		}
		return r.writeAnswer(w, modelapi.Response{Status: http.StatusOK, ContentType: "application/json", Body: wire.JSON(reply)})
	}
}

func eventsEffect(in *wire.EmitEvents) (e outside.Effect) {
	for _, given := range in.Events {
		event := outside.Event{Type: given.Type}
		for _, block := range given.Content {
			event.Content = append(event.Content, model.TextBlock(block.Text))
		}
		e.Events = append(e.Events, event)
	}
	return e
}

func callEffect(in *wire.CallTool) outside.Effect {
	return outside.Effect{Call: &outside.Call{Name: in.Name, Input: in.Input}}
}

func endEffect(in *wire.EndWake) outside.Effect {
	end := &outside.End{Memo: json.RawMessage(in.Memo)}
	if in.Error != nil {
		end.Error = *in.Error
	}
	return outside.Effect{End: end}
}

// callModel serves one of the model APIs. A request that is not valid in that API is refused in its own words.
func (a *api) callModel(dialect modelapi.Dialect) handler {
	return func(w http.ResponseWriter, r *request) error {
		quiet := r.Header.Get(wire.QuietHeader)
		if quiet != "" && quiet != "true" && quiet != "false" {
			return refusal.Invalid("the header %s must be true or false", wire.QuietHeader)
		}
		if err := parseQuery(r).done(); err != nil {
			return err
		}
		body, err := readBody(w, r)
		if err != nil {
			return err
		}
		whole, shape, invalid := modelapi.Decode(dialect, body)
		if invalid != nil {
			if _, err := r.holder().Check(r.view()); err != nil {
				return err
			}
			return r.writeAnswer(w, shape.Failure(&model.Error{Kind: model.Rejected, Message: invalid.Error()}))
		}
		call := &outside.ModelCall{Shape: shape, Quiet: quiet == "true"}
		answer, err := a.perform(w, r, wakes.Request{Effect: outside.Effect{Model: call}, Whole: whole})
		if err != nil {
			return err
		}
		return r.writeAnswer(w, answer.Response(shape))
	}
}

// perform logs an effect and waits for its answer. The effect goes on if the client leaves.
func (a *api) perform(w http.ResponseWriter, r *request, req wakes.Request) (*wakes.Answer, error) {
	req.Effect.Key = r.Header.Get(wire.EffectKeyHeader)
	pending, err := a.Wakes.Ask(r.countingReads(), r.holder(), req)
	if err != nil {
		return nil, err
	}
	defer pending.Close()
	r.hold.Shrink(0) // the body is not kept while the effect runs
	answer, err := pending.Wait(r.countingReads(), a.Closing)
	if errors.Is(err, wakes.ErrStopped) {
		w.Header().Set("Retry-After", "1")
		return nil, withStatus(http.StatusServiceUnavailable, "the server is shutting down; the effect goes on, so send it again with the same key")
	}
	return answer, err
}

// writeAnswer sends an effect's response, and counts it against the request's memory.
func (r *request) writeAnswer(w http.ResponseWriter, response modelapi.Response) error {
	if err := r.hold.Grow(r.Context(), max(len(response.Body)-r.hold.Amount(), 0)); err != nil {
		return err
	}
	if response.Status != http.StatusOK {
		w.Header().Set("X-Should-Retry", "false") // the brain has made the retries, and the answer is logged
	}
	w.Header().Set("Content-Type", response.ContentType)
	w.Header().Set("Content-Length", strconv.Itoa(len(response.Body)))
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(transferLimit))
	w.WriteHeader(response.Status)
	_, _ = w.Write(response.Body) // an error means that the client has left
	return nil
}
