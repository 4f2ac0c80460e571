//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"os/exec"
	"syscall"
	"time"
)

// The faults of a cluster, in the order in which they come round.
const (
	killed    = "SIGKILL"
	frozen    = "SIGSTOP"
	cutOff    = "Cut database link"
	restarted = "Database restart"
	rolled    = "Rolling restart"
)

var faultKinds = []string{killed, frozen, cutOff, restarted, rolled}

const (
	// longAbsence is longer than a takeover may take, so that the node's return does not hide a late one.
	longAbsence = 12 * time.Second
	// harmlessAbsence is shorter than a lease, and so must cost no call.
	harmlessAbsence = 4 * time.Second
)

// A faultInjector causes one fault after another, while the load goes on.
type faultInjector struct {
	trial
	cluster *cluster
	model   *model
	load    *load
	rand    *rand.Rand
}

func (s faultInjector) injectFaults(ctx context.Context, e *evidence) error {
	for i := range s.kills {
		pause(ctx, time.Second+upTo(s.rand, 3*time.Second))
		// Every other round has absences of any length, some of which end during the takeover.
		kind, absence := faultKinds[i%len(faultKinds)], longAbsence
		if i/len(faultKinds)%2 == 0 {
			absence = upTo(s.rand, 9*time.Second)
		}
		var err error
		switch kind {
		case restarted:
			err = s.restartDatabase(ctx)
		case rolled:
			for _, node := range s.cluster.nodes {
				err = cmp.Or(err, s.takeNodeDown(ctx, node, kind, 0))
			}
		default:
			err = s.takeNodeDown(ctx, s.cluster.nodes[s.rand.IntN(len(s.cluster.nodes))], kind, absence)
		}
		if err := cmp.Or(err, ctx.Err()); err != nil {
			return fmt.Errorf("%s: %w\n%s", kind, err, s.cluster.loggedProblems())
		}
		e.kills = append(e.kills, kill{kind: kind})
		if len(e.kills)%10 == 0 {
			fmt.Fprintf(s.progress, "%d faults\n", len(e.kills))
		}
	}
	return nil
}

// takeNodeDown takes a node away for a time.
func (s faultInjector) takeNodeDown(ctx context.Context, node *server, kind string, absence time.Duration) (err error) {
	key, began := node.modelKey(), time.Now()
	exposed := s.load.sessionsOn(node)
	s.model.across(kind, key, func() {
		switch kind {
		case killed:
			err = node.kill()
		case frozen:
			err = node.cmd.Process.Signal(syscall.SIGSTOP)
		case cutOff:
			[]func(){node.link.Cut, node.link.Freeze}[s.rand.IntN(2)]()
		}
	})
	if kind == rolled {
		err = node.drain()
	}
	if err != nil {
		return err
	}
	pause(ctx, absence)
	exposed = append(exposed, s.load.sessionsOn(node)...)

	s.model.revive(key)
	switch kind {
	case frozen:
		err = node.cmd.Process.Signal(syscall.SIGCONT)
	case cutOff:
		node.link.Mend()
	default:
		if err = node.start(); err == nil {
			err = node.await(ctx)
		}
	}
	if kind == rolled || time.Since(began) > harmlessAbsence {
		s.load.mayHaveMoved(exposed)
	}
	return err
}

// restartDatabase restarts the database or, if it cannot, drops the nodes' connections as a restart would.
func (s faultInjector) restartDatabase(ctx context.Context) error {
	if s.restartCommand != "" {
		if out, err := exec.CommandContext(ctx, "sh", "-c", s.restartCommand).CombinedOutput(); err != nil {
			return fmt.Errorf("%w: %s", err, out)
		}
		return nil
	}
	for _, node := range s.cluster.nodes {
		node.link.Cut()
		defer node.link.Mend()
	}
	pause(ctx, time.Second)
	return nil
}
