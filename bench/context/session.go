package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strconv"
	"sync"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/anthropics/anthropic-sdk-go/v2/option"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/harness/prompt"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	adapter "github.com/wakeful/wakeful/model/anthropic"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

type object = map[string]any

// A trial is one session on a real server.
type trial struct {
	dir, modelURL string

	mu sync.Mutex // between the client and the stand-in
	*result
	script  script
	log     session.Log
	id      string
	last    []byte // the last request, without its end
	lastSeq int64  // the position of its start
}

// runSession plays a workload, with a restart of the server in the middle.
func runSession(ctx context.Context, w workload, res *result) (err error) {
	t := &trial{result: res, script: script{workload: w}}
	if t.dir, err = os.MkdirTemp("", "wakeful-bench-"); err != nil {
		return err
	}
	defer os.RemoveAll(t.dir)
	service := standin.New(standin.Config{Key: modelKey, Window: res.window, Forget: true, Respond: func(req *standin.Request) standin.Reply {
		reply, err := t.respond(ctx, req)
		if err != nil {
			return standin.Fail(http.StatusBadRequest, err.Error())
		}
		return reply
	}})
	listener := httptest.NewServer(service)
	defer listener.Close()
	t.modelURL = listener.URL

	for _, half := range [][2]int{{0, w.steps / 2}, {w.steps / 2, w.steps}} {
		if err := t.serve(ctx, func(c anthropic.Client) error { return t.play(ctx, c, half[0], half[1]) }); err != nil {
			return err
		}
	}
	res.steps = t.script.done
	res.refused = len(service.Refusals())
	return t.readLog(ctx)
}

// serve runs a server for as long as a function uses it.
func (t *trial) serve(ctx context.Context, use func(anthropic.Client) error) (err error) {
	server, err := wakeful.Open(ctx, wakeful.Config{
		DataDir: t.dir,
		Logger:  slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Models:  map[string]model.Provider{"": adapter.New(adapter.Config{APIKey: modelKey, BaseURL: t.modelURL})},
		Sandbox: func(context.Context, string) (sandbox.Provider, error) { return hands{t.script.workload}, nil },
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, server.Close()) }()
	t.locked(func() { t.log = server.Log() })

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	serving, stop := context.WithCancel(ctx)
	served := make(chan error, 1)
	go func() { served <- server.Serve(serving, listener) }()
	err = use(anthropic.NewClient(option.WithoutEnvironmentDefaults(),
		option.WithBaseURL("http://"+listener.Addr().String()), option.WithAPIKey(server.APIKey()), option.WithMaxRetries(0)))
	stop()
	return errors.Join(err, <-served)
}

func (t *trial) locked(fn func()) {
	t.mu.Lock()
	defer t.mu.Unlock()
	fn()
}

func post(ctx context.Context, c anthropic.Client, path string, body object) (id string, err error) {
	var reply []byte
	err = c.Post(ctx, path, []byte(wire.JSON(body)), &reply)
	return gjson.GetBytes(reply, "id").Str, err
}

func (t *trial) create(ctx context.Context, c anthropic.Client) error {
	agent, err := post(ctx, c, "v1/agents", object{
		"name": "bench", "model": modelID, "system": t.script.system(), "tools": []object{{"type": session.Toolset}},
		"metadata": object{"wakeful.context": t.policy, "wakeful.context_window": strconv.Itoa(t.window)},
	})
	if err != nil {
		return err
	}
	environment, err := post(ctx, c, "v1/environments", object{"name": "bench"})
	if err != nil {
		return err
	}
	id, err := post(ctx, c, "v1/sessions", object{"agent": agent, "environment_id": environment})
	t.locked(func() { t.id = id })
	return err
}

// play sends the messages of some steps, until a turn fails.
func (t *trial) play(ctx context.Context, c anthropic.Client, from, to int) error {
	if from == 0 {
		if err := t.create(ctx, c); err != nil {
			return err
		}
	}
	stream := c.Beta.Sessions.Events.StreamEvents(ctx, t.id, anthropic.BetaSessionEventStreamParams{})
	defer stream.Close()
	for n := from; n < to && t.failure == ""; n++ {
		if !t.script.beginsTurn(n) {
			continue
		}
		message := object{"type": session.UserMessage, "content": []model.Block{model.TextBlock(t.script.step(n).message)}}
		if _, err := post(ctx, c, "v1/sessions/"+t.id+"/events", object{"events": []object{message}}); err != nil {
			return err
		}
		for idle := false; !idle; {
			if !stream.Next() {
				return errors.Join(fmt.Errorf("the stream ended in the turn of step %d", n), stream.Err())
			}
			event := stream.Current()
			idle = event.Type == session.StatusIdle
			if event.Type == session.Error {
				t.failure = gjson.Get(event.RawJSON(), "error.message").Str
			}
		}
	}
	return nil
}

// respond acts as the model. It reads the log to learn whether a summary is being requested,
// and whether a compaction explains a request that does not extend the previous one.
func (t *trial) respond(ctx context.Context, req *standin.Request) (standin.Reply, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	since, err := t.log.Events(ctx, t.id, session.Query{After: t.lastSeq, Types: []string{session.RequestStart, session.AgentCompacted}})
	if err != nil || len(since) == 0 {
		return standin.Reply{}, errors.Join(errors.New("the log has no start of this request"), err)
	}
	start := since[len(since)-1]
	summarize := wire.As[*prompt.Summarize](start.Private)

	body := unmarked(req.Body)
	if t.last != nil && since[0].Type != session.AgentCompacted && (summarize == nil || summarize.Piece == 0) {
		t.compared++
		if !bytes.HasPrefix(body, t.last) {
			t.diverged++
		}
	}
	t.last = bytes.TrimSuffix(body, []byte("]}]}"))
	t.lastSeq = start.Seq

	if summarize != nil {
		return t.script.summary(t.script.done), nil
	}
	return t.script.next(), nil
}

// unmarked removes the cache marks, which move along and are no part of the prompt.
func unmarked(body []byte) []byte {
	return bytes.ReplaceAll(body, []byte(`,"cache_control":{"type":"ephemeral"}`), nil)
}
