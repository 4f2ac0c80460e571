package mcp

import (
	"cmp"
	"context"
	"net/http"
	"sync"

	"github.com/modelcontextprotocol/go-sdk/jsonrpc"
)

// An sseStream is the older transport, in which one long GET brings every answer.
// Its first event names the endpoint to which messages are posted.
type sseStream struct {
	endpoint string
	events   *eventReader
	waiting  sync.Map // from a request's jsonrpc.ID to its chan *jsonrpc.Response
}

// openSSE opens a stream that lasts as long as the client. ctx bounds only the
// wait for the endpoint.
func (cl *client) openSSE(ctx context.Context) error {
	detach := context.AfterFunc(ctx, func() { cl.end(context.Cause(ctx)) })
	defer detach()
	body, err := cl.conn.openStream(cl.life, http.Header{})
	if err != nil {
		return cmp.Or(context.Cause(cl.life), err)
	}
	events := newEventReader(body)
	ref, err := events.next("endpoint")
	endpoint, badURL := cl.conn.url.Parse(string(ref))
	if err != nil || badURL != nil {
		body.Close()
		return cmp.Or(context.Cause(cl.life), err, error(errNotMCP))
	}
	cl.sse = &sseStream{endpoint: endpoint.String(), events: events}
	cl.conn.pool.closing.Go(func() {
		defer body.Close()
		cl.end(cl.routeAnswers())
	})
	return nil
}

// routeAnswers gives each answer to the request that waits for it, until the stream fails.
func (cl *client) routeAnswers() error {
	for {
		data, err := cl.sse.events.next("message")
		if err != nil {
			return err
		}
		answer, err := cl.receive(cl.life, data)
		if err != nil {
			return err
		}
		if answer == nil {
			continue
		}
		if waiter, ok := cl.sse.waiting.LoadAndDelete(answer.ID); ok {
			waiter.(chan *jsonrpc.Response) <- answer
		}
	}
}

func (cl *client) roundTripSSE(ctx context.Context, req *request) (*jsonrpc.Response, error) {
	answers := make(chan *jsonrpc.Response, 1)
	cl.sse.waiting.Store(req.ID, answers)
	defer cl.sse.waiting.Delete(req.ID)
	cl.sse.events.allowance.Add(maxMessage)

	resp, sent, err := cl.post(ctx, req.Request, req.header)
	req.sent = sent
	if err == nil {
		resp.Body.Close()
		select {
		case answer := <-answers:
			return answer, nil
		case <-ctx.Done():
			err = ctx.Err()
		}
	}
	if len(answers) > 0 { // it came just before the failure
		return <-answers, nil
	}
	return nil, err
}
