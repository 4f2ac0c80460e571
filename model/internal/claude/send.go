package claude

import (
	"bytes"
	"context"
	"errors"
	"iter"
	"net/http"
	"strings"

	"github.com/anthropics/anthropic-sdk-go/v2/packages/ssestream"
	"github.com/tidwall/sjson"

	"github.com/wakeful/wakeful/internal/format/messages"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/remote"
)

// header returns the headers of a request to the service, without a cloud's credentials.
func (p *Provider) header() http.Header {
	header := messages.Header()
	if p.cfg.APIKey != "" {
		header.Set("X-Api-Key", p.cfg.APIKey)
	}
	if p.cfg.WorkspaceID != "" {
		header.Set("Anthropic-Workspace-Id", p.cfg.WorkspaceID)
	}
	for name, values := range p.cfg.Headers {
		header.Set(name, strings.Join(values, ", "))
	}
	return header
}

// fastBeta must accompany a request for the fast speed.
const fastBeta = "fast-mode-2026-02-01"

// addBeta adds a beta to those that the operator's headers name.
func addBeta(header http.Header, beta string) {
	switch others := header.Get("Anthropic-Beta"); {
	case others == "":
		header.Set("Anthropic-Beta", beta)
	case !strings.Contains(others, beta):
		header.Set("Anthropic-Beta", others+","+beta)
	}
}

// post sends an encoded request once. It returns a response only if that is a stream.
func (p *Provider) post(ctx context.Context, w *remote.Watchdog, access Access, asked *model.Request, body []byte) (*http.Response, error) {
	header := p.header()
	if asked.Speed == model.Fast {
		addBeta(header, fastBeta)
	}
	req, err := p.newRequest(ctx, access, header, asked.Model, body)
	if err != nil {
		return nil, err
	}
	res, err := p.client.Do(req)
	if err != nil {
		return nil, err
	}
	res.Body = w.Guard(res.Body)
	if err := p.advice.checkResponse(res); err != nil {
		return nil, errors.Join(err, res.Body.Close())
	}
	return res, nil
}

func (p *Provider) newRequest(ctx context.Context, access Access, header http.Header, modelID string, body []byte) (*http.Request, error) {
	header.Set("Content-Type", "application/json")
	if p.cloud == nil {
		return newPost(ctx, messages.URL(p.cfg.BaseURL, "v1/messages"), header, body)
	}

	// A cloud takes the model in the path, and the API's version in the body.
	if strings.Trim(modelID, ".") == "" {
		return nil, remote.Failure(model.Rejected, "%q is not a model's id: correct the agent's model", modelID)
	}
	body, err := sjson.DeleteBytes(body, "model")
	if err == nil {
		body, err = sjson.SetBytes(body, "anthropic_version", header.Get("Anthropic-Version"))
	}
	header.Del("Anthropic-Version")
	if err == nil && p.cloud.Rewrite != nil {
		body, err = p.cloud.Rewrite(header, body)
	}
	if err != nil {
		return nil, err
	}
	req, err := newPost(ctx, access.URL(modelID), header, body)
	if err != nil {
		return nil, err
	}
	return req, access.Sign(req, body)
}

func newPost(ctx context.Context, address string, header http.Header, body []byte) (*http.Request, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = header
	return req, nil
}

// Events yields the JSON of each event of a reply. An error is the last thing that it yields.
type Events = iter.Seq2[[]byte, error]

func (p *Provider) events(res *http.Response) Events {
	if p.cloud != nil && p.cloud.Events != nil {
		return p.cloud.Events(res)
	}
	return ServerSentEvents(res)
}

// ServerSentEvents reads a reply as the Messages API frames it.
func ServerSentEvents(res *http.Response) Events {
	return func(yield func([]byte, error) bool) {
		events := ssestream.NewDecoder(res)
		for events.Next() {
			if !yield(events.Event().Data, nil) {
				return
			}
		}
		if err := events.Err(); err != nil {
			yield(nil, err)
		}
	}
}
