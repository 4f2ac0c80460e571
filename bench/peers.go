package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"time"
)

const (
	warmUp  = 20 // rounds, mostly for Node's compiler
	clients = 32
	slow    = 300 * time.Millisecond
)

// The contestants' names.
const (
	ours, peer, bare, coupled = "Wakeful", "LangGraph", "floor", "coupled"
	sdk, direct               = "TypeScript SDK", "direct call"
)

// A probe is one contestant at one task.
type probe struct {
	who string
	task
}

type samples map[probe][]timeline

func (s samples) figure(who string, t task, p int, of func(timeline) float64) figure {
	var values []float64
	for _, seen := range s[probe{who, t}] {
		values = append(values, of(seen))
	}
	return figure{who, percentile(values, p)}
}

func (s samples) beside(t task, p int, of func(timeline) float64) []figure {
	return []figure{s.figure(ours, t, p, of), s.figure(peer, t, p, of), s.figure(bare, t, p, of)}
}

func firstToken(t timeline) float64 { return t.FirstToken }
func idle(t timeline) float64       { return t.Idle }
func fourthStep(t timeline) float64 { return t.Results[3] - t.Results[2] }

var (
	talk, slowTalk     = task{}, task{delay: slow}
	oneStep, typedStep = task{steps: 1}, task{steps: 1, typing: 50 * time.Millisecond}
	fiveSteps          = task{steps: 5}
)

// A contestant is a system under test. It runs a number of clients, each taking turns in new
// sessions, for a given time or else once.
type contestant func(ctx context.Context, t task, clients int, lasting time.Duration) ([]timeline, error)

// A field holds the contestants by name.
type field struct {
	contestants map[string]contestant
	server      *server
}

// run checks that the work was done, and leaves no sandbox for the next to compete with.
func (f field) run(ctx context.Context, who string, t task, clients int, lasting time.Duration) (all []timeline, took time.Duration, err error) {
	start := time.Now()
	all, err = f.contestants[who](ctx, t, clients, lasting)
	took = time.Since(start)
	for _, seen := range all {
		err = cmp.Or(err, seen.check(t))
	}
	if err = cmp.Or(err, f.server.clear(ctx)); err != nil {
		return nil, 0, fmt.Errorf("%s: %w", who, err)
	}
	return all, took, nil
}

func (p plan) peerRows(ctx context.Context, r *rig) (rows []row, _ error) {
	server, err := r.newServer(ctx, "WAKEFUL_DATABASE="+p.database)
	if err != nil {
		return nil, err
	}
	floor, err := r.startFloor(p.docker, p.image)
	if err != nil {
		return nil, err
	}
	inNode, err := r.startNode(ctx, server)
	if err != nil {
		return nil, err
	}
	f := field{server: server, contestants: map[string]contestant{
		ours: server.contest, bare: api{url: floor}.contest, coupled: api{floor, coupledSession}.contest,
		peer: inNode("langgraph"), sdk: inNode("sdk"), direct: inNode("direct"),
	}}
	for _, more := range []func(context.Context, field) ([]row, error){p.talkRows, p.coupledRows, p.stepRows, p.lateStepRows, p.rateRows} {
		added, err := more(ctx, f)
		if err != nil {
			return nil, err
		}
		rows = append(rows, added...)
	}
	return rows, nil
}

func (p plan) talkRows(ctx context.Context, f field) ([]row, error) {
	s, err := f.sample(ctx, []probe{{ours, talk}, {peer, talk}, {bare, talk}, {sdk, talk}, {direct, talk}}, 5*warmUp, 5*p.rounds)
	if err != nil {
		return nil, err
	}
	targets := []target{{peer, 0.5}, {bare, 2}}
	return []row{
		{"New session to first token, p50", "ms", s.beside(talk, 50, firstToken), targets},
		{"New session to first token, p95", "ms", s.beside(talk, 95, firstToken), targets},
		{"First message, from the TypeScript SDK", "ms", []figure{s.figure(sdk, talk, 50, firstToken), s.figure(direct, talk, 50, firstToken)}, []target{{direct, 6}}},
	}, nil
}

func (p plan) stepRows(ctx context.Context, f field) ([]row, error) {
	probes := []probe{{sdk, fiveSteps}, {direct, talk}}
	for _, who := range []string{ours, peer, bare} {
		probes = append(probes, probe{who, oneStep}, probe{who, typedStep}, probe{who, fiveSteps})
	}
	s, err := f.sample(ctx, probes, warmUp, p.rounds)
	if err != nil {
		return nil, err
	}
	return []row{
		{"One model-and-bash step", "ms", s.beside(fiveSteps, 50, fourthStep), []target{{peer, 0.2}}},
		{"One step, from the TypeScript SDK", "ms", []figure{s.figure(sdk, fiveSteps, 50, fourthStep), s.figure(direct, talk, 50, firstToken)}, []target{{direct, 3}}},
		{"First command of a new session, to idle", "ms", s.beside(oneStep, 50, idle), []target{{peer, 1}}},
		{fmt.Sprintf("First command, from a model that takes %v to write it", typedStep.typing), "ms", s.beside(typedStep, 50, idle), nil},
	}, nil
}

// sample runs each probe once a round, in a random order, so that neither drift nor
// the aftermath of another favours it.
func (f field) sample(ctx context.Context, probes []probe, warmUp, rounds int) (samples, error) {
	s := samples{}
	for round := -warmUp; round < rounds; round++ {
		for _, i := range rand.Perm(len(probes)) {
			seen, _, err := f.run(ctx, probes[i].who, probes[i].task, 1, 0)
			if err != nil {
				return nil, err
			}
			if round >= 0 {
				s[probes[i]] = append(s[probes[i]], seen...)
			}
		}
	}
	return s, nil
}

func (p plan) coupledRows(ctx context.Context, f field) (rows []row, _ error) {
	if p.docker == "" {
		return nil, nil
	}
	s, err := f.sample(ctx, []probe{{ours, talk}, {coupled, talk}, {ours, slowTalk}, {coupled, slowTalk}}, 1, min(p.rounds, 40))
	if err != nil {
		return nil, err
	}
	add := func(t task, p int, targets ...target) {
		figures := []figure{s.figure(ours, t, p, firstToken), s.figure(coupled, t, p, firstToken)}
		rows = append(rows, row{fmt.Sprintf("First token beside a container first, model %v, p%d", t.delay, p), "ms", figures, targets})
	}
	add(talk, 50, target{coupled, 0.4})
	add(talk, 95, target{coupled, 0.1})
	add(slowTalk, 50)
	add(slowTalk, 95)
	return rows, nil
}

// lateStepRows takes the median of the ten steps around each, in five turns. Wakeful's
// own time is what it takes beyond the floor, whose requests grow alike.
func (p plan) lateStepRows(ctx context.Context, f field) ([]row, error) {
	long := task{steps: p.longTurn + 5}
	s, err := f.sample(ctx, []probe{{ours, long}, {bare, long}}, 0, min(p.rounds, 5))
	if err != nil {
		return nil, err
	}
	around := func(who string, step int) float64 {
		var times []float64
		for _, seen := range s[probe{who, long}] {
			for i := step - 5; i < step+5; i++ {
				times = append(times, seen.Results[i]-seen.Results[i-1])
			}
		}
		return median(times)
	}
	own := func(step int) figure {
		return figure{fmt.Sprint("step ", step), around(ours, step) - around(bare, step)}
	}
	return []row{{fmt.Sprintf("Step %d of a turn, less the floor's", p.longTurn), "ms", []figure{own(p.longTurn), own(10)}, []target{{"step 10", 1.5}}}}, nil
}

// rateRows takes the median of five spells. The floor shares no commits, so under load it is none.
func (p plan) rateRows(ctx context.Context, f field) (rows []row, _ error) {
	for steps, name := range []string{"no tool", "one tool"} {
		rates := map[string][]float64{}
		for i := range 2 * min(p.rounds, 5) {
			who := []string{ours, peer}[(i+i/2)%2] // each goes first in every other round
			done, took, err := f.run(ctx, who, task{steps: steps}, clients, p.loadFor)
			if err != nil {
				return nil, err
			}
			rates[who] = append(rates[who], float64(len(done))/took.Seconds())
		}
		figures := []figure{{ours, median(rates[ours])}, {peer, median(rates[peer])}}
		rows = append(rows, row{fmt.Sprintf("Turns with %d clients, %s", clients, name), perSecond, figures, []target{{peer, []float64{3, 1}[steps]}}})
	}
	return rows, nil
}
