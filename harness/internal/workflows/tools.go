// Package workflows defines the tools by which a session's primary thread starts and manages
// workflow runs, and what each agent of a run is asked and answers.
//
// A run executes a script, which the model writes as part of a [Plan]. Each agent() of the script
// is a [Job]. A thread's attempt at a job is a [Task]. Package harness owns the runs and their threads.
package workflows

import (
	"encoding/json"
	"fmt"
	"strings"
	"time"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/wire"
)

// Limits on runs.
const (
	MaxOpenRuns = 10   // in a session, paused ones included
	MaxThreads  = 64   // of a run at one time
	MaxAgents   = 1000 // in a run, retries aside

	defaultLifetime = 24 * time.Hour
	maxLifetime     = 7 * 24 * time.Hour
)

const startDescription = `Starts a workflow run: a script of yours that directs many agents in the background. Use it for work that splits into more parts than you would do yourself, such as one agent for each file. The run's result comes as a message that wakes you, so end your turn if you have nothing else to do.

The script is JavaScript with top-level await and return. It has no imports, files, network, clock or randomness, only:
- agent(prompt, options?): runs an agent, and resolves to its last message. The agent shares your files, and knows only its prompt. With options.schema (a JSON Schema without $ref) it resolves to a value that fits. It throws if the agent fails twice.
- parallel(functions): calls them all at once, and resolves to their results in order, with null for each that throws.
- pipeline(items, ...stages): likewise, but passes each item through the stages, as stage(previous, item, index).
- phase(name): begins one of the phases that you have declared.
- log(text): notes progress, for check_workflow.
You see only what it returns and logs, so return a summary and have agents write long results to files. %d agents work at a time, and a run may have %d.

Example:
const files = await agent("List the Go files.", {schema: {type: "array", items: {type: "string"}}})
return await parallel(files.map(f => () => agent("Review " + f + ". Reply with the worst bug.")))
`

// Offers lists the tools by which the primary thread manages runs, if its agent has workflows.
func Offers(agent *wire.SessionAgent) []tools.Offer {
	team, enabled := agent.Multiagent.WorkflowTeam()
	if !enabled {
		return nil
	}
	lines := []string{fmt.Sprintf(startDescription, MaxThreads, MaxAgents)}
	if team.Inline {
		lines = append(lines, "An agent has your model and tools. options.system is its system prompt, and options.label its name.")
	} else {
		lines = append(lines, "Every agent() needs options.agent.")
	}
	if len(team.Roster) > 0 {
		lines = append(lines, "options.agent names one of these agents, which have their own prompts and tools:")
	}
	for _, member := range team.Roster {
		line := fmt.Sprintf("- %q", member.Name)
		if member.Description != nil {
			line += ": " + *member.Description
		}
		lines = append(lines, line)
	}

	phase := tools.Object{
		"type":       "object",
		"properties": tools.Object{"name": tools.StringSchema("As the script passes it to phase()."), "description": tools.StringSchema("What happens in it.")},
		"required":   []string{"name"},
	}
	plan := tools.Object{
		"name":             tools.StringSchema("A short name, which the user sees."),
		"description":      tools.StringSchema("What the run does, in a sentence."),
		"script":           tools.StringSchema("The JavaScript."),
		"phases":           tools.Object{"type": "array", "items": phase, "description": "The parts of the plan, by which the user follows the run."},
		"lifetime_seconds": tools.Object{"type": "integer", "description": "The run fails after this long, pauses included. The default is a day, and the most is a week."},
	}
	run := tools.Object{"run": tools.StringSchema("The run's id, or its name if no other open run has that.")}
	return unlisted(
		tools.Builtin(wire.StartWorkflowTool, strings.Join(lines, "\n"), plan, "name", "script"),
		tools.Builtin(wire.CheckWorkflowTool, "Says how far a workflow run has got, or all open runs if you name none. Do not poll it: results come by themselves.", run),
		tools.Builtin(wire.StopWorkflowTool, "Ends a workflow run for good, and stops its agents.", run, "run"),
		tools.Builtin(wire.ContinueWorkflowTool, "Continues a workflow run that an interrupt has paused.", run, "run"),
	)
}

// ResultOffers lists the tool by which an agent of a run hands in a value, if its job has a schema.
func ResultOffers(schema json.RawMessage) []tools.Offer {
	if schema == nil {
		return nil
	}
	const description = "Hands in the result of your task, and ends your turn. A program reads it, and nothing else that you say."
	return unlisted(tools.Builtin(wire.SubmitResultTool, description, tools.Object{"result": schema}, "result"))
}

func unlisted(offers ...tools.Offer) []tools.Offer {
	for i := range offers {
		offers[i].Unlisted = true
	}
	return offers
}
