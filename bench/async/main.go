// Command async counts the tokens of a job that filters large results, with and without async
// tools. It drives a real server with a scripted model; docs/guides/async-tools.md has the method.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http/httptest"
	"os"
	"time"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/bench/internal/turns"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
	adapter "github.com/wakeful/wakeful/model/anthropic"
)

type object = map[string]any

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "async:", err)
		os.Exit(1)
	}
}

func run() error {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Minute)
	defer cancel()
	dir, err := os.MkdirTemp("", "wakeful-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	const modelKey = "stand-in"
	standIn := standin.New(standin.Config{Key: modelKey, Respond: respond})
	modelServer := httptest.NewServer(standIn)
	defer modelServer.Close()
	server, err := wakeful.Open(ctx, wakeful.Config{
		DataDir: dir,
		Logger:  slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelError})),
		Models:  map[string]model.Provider{"": adapter.New(adapter.Config{APIKey: modelKey, BaseURL: modelServer.URL})},
	})
	if err != nil {
		return err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return errors.Join(err, server.Close())
	}
	served := make(chan error, 1)
	go func() { served <- server.Serve(ctx, listener) }()
	err = compare(ctx, turns.Dial(listener.Addr(), server.APIKey()), standIn)
	cancel()
	return errors.Join(err, <-served, server.Close())
}

func compare(ctx context.Context, client turns.Client, standIn *standin.Server) error {
	fmt.Println("| Orders | Tokens, direct | Tokens, async tools | Saved | Requests, direct and async |\n|---|---|---|---|---|")
	for _, j := range []job{{pages: 1, size: 10}, {pages: 1, size: 100}, {pages: 10, size: 100}, {pages: 50, size: 100}} {
		var tokens [2]int64
		var requests [2]int
		for i, setting := range []string{"disabled", "enabled"} {
			tokens[i] = -total(standIn.Usage())
			requests[i] = -len(standIn.Requests())
			if err := j.run(ctx, client, setting); err != nil {
				return fmt.Errorf("with async tools %s: %w", setting, err)
			}
			tokens[i] += total(standIn.Usage())
			requests[i] += len(standIn.Requests())
		}
		saved := 100 - 100*float64(tokens[1])/float64(tokens[0])
		fmt.Printf("| %d | %d | %d | %.1f%% | %d and %d |\n", j.pages*j.size, tokens[0], tokens[1], saved, requests[0], requests[1])
	}
	return nil
}

func total(u model.Usage) int64 { return u.Input + u.CacheRead + u.CacheWrite + u.Output }

// run takes a new session through the job, and checks its answer.
func (j job) run(ctx context.Context, client turns.Client, asyncTools string) error {
	agent, noAgent := client.Ask(ctx, "v1/agents", object{"name": "a", "model": "claude-sonnet-5-6", "tools": []object{listOrders}})
	environment, noEnvironment := client.Ask(ctx, "v1/environments", object{"name": "e"})
	created, err := client.Ask(ctx, "v1/sessions", object{
		"agent": agent.Get("id").Str, "environment_id": environment.Get("id").Str, "async_tools": object{"type": asyncTools},
	})
	if err := cmp.Or(noAgent, noEnvironment, err); err != nil {
		return err
	}
	id := created.Get("id").Str
	stream := client.Beta.Sessions.Events.StreamEvents(ctx, id, anthropic.BetaSessionEventStreamParams{})
	defer stream.Close()
	send := func(event object, text string) error {
		event["content"] = []object{{"type": "text", "text": text}}
		_, err := client.Ask(ctx, "v1/sessions/"+id+"/events", object{"events": []object{event}})
		return err
	}
	err = send(object{"type": "user.message"}, fmt.Sprintf(task, j.pages))
	for err == nil && stream.Next() {
		switch event := gjson.Parse(stream.Current().RawJSON()); event.Get("type").Str {
		case "agent.custom_tool_use":
			err = send(object{"type": "user.custom_tool_result", "custom_tool_use_id": event.Get("id").Str}, j.page(int(event.Get("input.page").Int())))
		case "session.error":
			return errors.New(event.Raw)
		case "agent.message":
			if got := event.Get("content.0.text").Str; got != j.answer() {
				return fmt.Errorf("the answer is %q, and not %q", got, j.answer())
			}
		case "session.status_idle":
			if event.Get("stop_reason.type").Str == "end_turn" {
				return nil
			}
		}
	}
	return cmp.Or(err, stream.Err(), io.ErrUnexpectedEOF)
}
