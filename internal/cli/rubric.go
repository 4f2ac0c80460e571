package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/cli/client"
	"github.com/wakeful/wakeful/internal/cli/terminal"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// A rubric holds the flags that ask for the agent's work to be graded.
type rubric struct {
	path, text string
	rounds     int
}

func (r *rubric) addFlags(f *pflag.FlagSet) {
	f.StringVar(&r.path, "rubric", "", "have the work graded against this `file`, and revised until it passes")
	f.IntVar(&r.rounds, "rounds", 0, fmt.Sprintf("the most gradings under --rubric (default %d)", wire.DefaultIterations))
}

// read loads the rubric and checks it as the server would, before a session is created.
func (r *rubric) read(ctx context.Context) (err error) {
	switch {
	case r.path == "" && r.rounds != 0:
		return errors.New("--rounds needs --rubric")
	case r.path == "":
		return nil
	case r.path == "-":
		return errors.New("--rubric takes a file, since standard input goes to the message")
	case r.rounds < 0 || r.rounds > wire.MaxIterations:
		return fmt.Errorf("--rounds must be from 1 to %d", wire.MaxIterations)
	}
	if r.text, err = terminal.ReadText(ctx, r.path); err != nil {
		return fmt.Errorf("--rubric: %w", err)
	} else if strings.TrimSpace(r.text) == "" || len([]rune(r.text)) > wire.MaxRubric {
		return fmt.Errorf("--rubric: %s must say how to grade, in 1 to %d characters", r.path, wire.MaxRubric)
	}
	return nil
}

// outcome returns the events to send after the user's message. The message is still needed,
// because the auto policy reads the user's intent from messages only.
func (r *rubric) outcome(message string) []client.Fields {
	if r.text == "" {
		return nil
	}
	event := client.Fields{
		"type": session.UserDefineOutcome, "rubric": session.Rubric{Type: "text", Content: r.text},
		"description": fmt.Sprintf("%.*s", wire.MaxDescription, message),
	}
	if r.rounds != 0 {
		event["max_iterations"] = r.rounds
	}
	return []client.Fields{event}
}
