//go:build linux

package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http/httptest"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
)

const (
	marksFile = "marks"
	patience  = 10 * time.Minute // for one trial
)

// Each agent answers with what its command printed. The script returns those whose answer was another.
const script = `
const numbers = Array.from({length: %d}, (_, i) => i)
const answers = await parallel(numbers.map((i) => () => agent("echo " + i + " | tee -a ` + marksFile + `")))
return {wrong: numbers.filter((i) => answers[i] !== String(i))}`

type object = map[string]any

// A trial is one run, on a server of its own.
type trial struct{ agents, kills int }

type result struct {
	took           time.Duration
	megabytes      float64
	kills          int
	lost, repeated int
}

// A director is the model of a trial's session, and of all its agents.
type director struct {
	trial
	answers  atomic.Int64
	killNow  chan struct{} // has room for every kill
	reported chan string   // the run's result
}

func (d *director) respond(r *standin.Request) standin.Reply {
	isPrimary := slices.Contains(r.Tools, wire.StartWorkflowTool)
	switch {
	case !isPrimary && r.Step() == 0:
		return standin.Answer(standin.Bash(r.LastUserText()))
	case !isPrimary:
		between := int64(d.agents / (d.kills + 1))
		if n := d.answers.Add(1); n%between == 0 && n/between <= int64(d.kills) {
			d.killNow <- struct{}{}
		}
		return standin.Answer(standin.Say(r.LastResults()[0].Content[0].Text))
	case r.Step() == 0:
		return standin.Answer(standin.Bash("true")) // so that the sandbox's start does not count against the small run
	case r.Step() == 1:
		plan := object{"name": "bench", "script": fmt.Sprintf(script, d.agents)}
		return standin.Answer(standin.Call(wire.StartWorkflowTool, string(wire.JSON(plan))))
	case strings.HasPrefix(r.LastUserText(), "Agents asked for"):
		select {
		case d.reported <- r.LastUserText():
		default: // a kill has repeated the request
		}
	}
	return standin.Answer(standin.Say("Very well."))
}

func (t trial) run(ctx context.Context, program, dir string) (r result, err error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	d := &director{trial: t, killNow: make(chan struct{}, t.kills), reported: make(chan string, 1)}
	model := httptest.NewServer(standin.New(standin.Config{Respond: d.respond, Forget: true}))
	defer model.Close()
	s := &server{program: program, dir: dir, modelURL: model.URL}
	defer func() { err = errors.Join(err, s.close(context.WithoutCancel(ctx))) }()
	if err := s.start(ctx); err != nil {
		return r, err
	}
	id, err := s.begin(ctx)
	if err != nil {
		return r, err
	}
	for {
		select {
		case <-d.killNow:
			r.kills++
			if err := s.kill(); err != nil {
				return r, err
			}
			if err := s.start(ctx); err != nil {
				return r, err
			}
		case report := <-d.reported:
			err := t.check(ctx, s, id, report, &r)
			return r, err
		case <-s.exited:
			return r, fmt.Errorf("the server ended by itself:\n%s", s.logTail())
		case <-ctx.Done():
			return r, fmt.Errorf("the run has not ended after %d answers: %w\n%s", d.answers.Load(), ctx.Err(), s.logTail())
		}
	}
}

// begin starts the session, and returns its id.
func (s *server) begin(ctx context.Context) (string, error) {
	agent, noAgent := s.client.Ask(ctx, "v1/agents", object{
		"name":       "bench",
		"model":      "claude-sonnet-5-6",
		"tools":      []object{{"type": "agent_toolset_20260401"}},
		"multiagent": object{"type": "multiagent_20261001"},
	})
	environment, noEnvironment := s.client.Ask(ctx, "v1/environments", object{"name": "bench"})
	created, err := s.client.Ask(ctx, "v1/sessions", object{
		"agent":          agent.Get("id").Str,
		"environment_id": environment.Get("id").Str,
		"initial_events": []object{{"type": "user.message", "content": []object{{"type": "text", "text": "Go."}}}},
	})
	return created.Get("id").Str, cmp.Or(noAgent, noEnvironment, err)
}

// check holds the run's result against the marks that its commands have left in the sandbox.
func (t trial) check(ctx context.Context, s *server, id, report string, r *result) error {
	var page []byte
	if err := s.client.Get(ctx, "wakeful/v1/sessions/"+id+"/events?types=workflow_run.created&types=workflow_run.status_ended", nil, &page); err != nil {
		return err
	}
	_, value, completed := strings.Cut(report, "\nResult:\n")
	times := gjson.GetBytes(page, "data.#.processed_at").Array()
	if !completed || len(times) != 2 {
		return fmt.Errorf("the run did not complete: %s\n%s", report, page)
	}
	r.took = times[1].Time().Sub(times[0].Time())

	marks, err := s.marks(id)
	if err != nil {
		return err
	}
	wrong := wire.As[struct{ Wrong []int }]([]byte(value)).Wrong
	for i := range t.agents {
		switch count := marks[strconv.Itoa(i)]; {
		case count > 1:
			r.repeated++
		case count == 0 || slices.Contains(wrong, i):
			r.lost++
		}
	}
	err = s.kill()
	r.megabytes = s.peakMegabytes
	return err
}
