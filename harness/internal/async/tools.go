// Package async holds what the model of a session with async tools reads and writes: the
// tools by which it runs scripts, the reports on those, and the values that a script's
// calls give it. Package harness owns the scripts themselves.
package async

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/internal/wire/script"
	"github.com/wakeful/wakeful/session"
)

// The tools that a model has in place of those that only its scripts can call.
const (
	RunTool  = "run_script"
	ListTool = "list_scripts"
	EndTool  = "end_script"
)

// Limits on a thread's scripts.
const (
	MaxScripts   = 8  // open at once
	MaxOpenCalls = 16 // of one script; its further calls wait for one of these to end

	// A script is ended once so many of its calls have been refused.
	MaxRiskyCalls   = 3   // by the judge of the auto policy
	MaxRefusedCalls = 100 // for any reason but the user's denial
)

const runDescription = `Runs JavaScript that calls the tools below, which you cannot call in any other way.

const text = await tools.NAME(input) gives a tool's output as a string, and throws an Error if the call fails. Use Promise.all for calls that do not depend on each other. Top-level await and return work. There are no imports, timers, files, network, clock or randomness, scripts share no variables, and images are left out.

You read only what the script prints with console.log, and what it returns or throws. So filter large outputs in the script, and print what you need at its end, since each print wakes you.

This call returns at the script's first output or its end, or sooner if something else needs you. The script then goes on, and its later output and its end come as messages. To wait for those, reply without a tool call; do not poll. Your scripts share one shell, so their commands take turns.

The tools, each with its input's JSON schema:`

// IsScripted reports whether a tool is one that only scripts can call.
func IsScripted(o tools.Offer) bool {
	readsLog := o.Route != nil && o.Server == "" && o.Name == session.GetEvents
	return !o.Builtin && !readsLog
}

// Split parts a thread's tools into those that its model is offered and those that its scripts can call.
func Split(offers []tools.Offer) (direct, scripted []tools.Offer) {
	for _, o := range offers {
		if IsScripted(o) {
			scripted = append(scripted, o)
		} else {
			direct = append(direct, o)
		}
	}
	own := []tools.Offer{
		tools.Builtin(RunTool, describe(scripted), tools.Object{"script": tools.StringSchema("The JavaScript.")}, "script"),
		tools.Builtin(ListTool, "Lists your open scripts, and the calls that each waits for.", tools.Object{}),
		tools.Builtin(EndTool, "Ends one of your scripts, and stops its calls.", tools.Object{"id": tools.StringSchema("Such as script_1.")}, "id"),
	}
	for i := range own {
		own[i].Unlisted = true
	}
	return append(own, direct...), scripted
}

func describe(scripted []tools.Offer) string {
	paragraphs := []string{runDescription}
	for _, o := range scripted {
		tool := o.Shown()
		name := "tools." + tool.Name
		if strings.Contains(tool.Name, "-") || strings.IndexAny(tool.Name, "0123456789") == 0 {
			name = fmt.Sprintf("tools[%q]", tool.Name)
		}
		paragraphs = append(paragraphs, strings.TrimSpace(name+" "+string(wire.JSON(tool.InputSchema))+"\n"+tool.Description))
	}
	if len(scripted) == 0 {
		paragraphs = append(paragraphs, "There are none.")
	}
	return strings.Join(paragraphs, "\n\n")
}

// Source reads the input of run_script. Its error is worded for the model.
func Source(input json.RawMessage) (string, error) {
	var in struct {
		Script string `json:"script"`
	}
	if err := tools.Decode(input, &in); err != nil {
		return "", err
	}
	if strings.TrimSpace(in.Script) == "" || len(in.Script) > script.MaxSource {
		return "", fmt.Errorf("script must hold JavaScript, of at most %d KiB", script.MaxSource>>10)
	}
	return in.Script, nil
}
