// Package delegation defines the tools by which a session's primary thread, the
// coordinator, starts other agents and consults its advisor, and by which those
// agents report back. It reads the tools' inputs and words their messages. Package
// harness owns the threads themselves.
package delegation

import (
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/harness/internal/tools"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

func listSchema(description string) tools.Object {
	return tools.Object{"type": "array", "items": tools.Object{"type": "string"}, "description": description}
}

// ChildOffers lists the tools by which a child thread turns to its parent.
func ChildOffers() []tools.Offer {
	return []tools.Offer{
		tools.Builtin(wire.SendToParentTool, "Sends your report, or a question, to the agent that gave you the task, and ends your turn. Its answer, if any, wakes you.", tools.Object{
			"message":      tools.StringSchema("All that it needs to know, since it sees none of your work."),
			"keep_working": tools.Object{"type": "boolean", "description": "Set it for news along the way, after which your turn goes on."},
		}, "message"),
		tools.Builtin(wire.SubmitResultTool, "Hands in the result of your task, and ends your turn.", tools.Object{"result": tools.StringSchema("The whole result.")}, "result"),
	}
}

// CoordinatorOffers lists the tools by which the primary thread turns to others.
func CoordinatorOffers(coordinator *wire.SessionAgent, hands []wire.Hand) (offers []tools.Offer) {
	team := coordinator.Multiagent.Team()
	if len(team.Roster) > 0 || team.Inline {
		offers = []tools.Offer{
			createOffer(coordinator, team, hands),
			tools.Builtin(wire.SendToAgentTool, "Sends a further message to an agent that you have created. It remembers its earlier work, and reports again.",
				tools.Object{"agent": tools.StringSchema("Its id, or its name if no other has that."), "message": tools.StringSchema("What to tell it.")}, "agent", "message"),
			tools.Builtin(wire.ListAgentsTool, "Lists the agents that you have created, and what each is doing. Do not poll it: reports come by themselves.", tools.Object{}),
			tools.Builtin(wire.WaitTool, "Waits for the next report from the agents that you have created. Call it again while others are still at work.", tools.Object{}),
		}
	}
	if team.Advisor != "" {
		offers = append(offers, tools.Builtin(wire.AdvisorTool, "Asks another model for advice, and waits for it. The advisor reads this whole conversation, so it needs no input. "+
			"Use it before a decision that is hard to undo, when you are stuck, or to check work that you think is done.", tools.Object{}))
	}
	return offers
}

func createOffer(coordinator *wire.SessionAgent, team session.Team, hands []wire.Hand) tools.Offer {
	lines := []string{"Starts another agent on a task, and returns at once. It works in parallel with you, in the same files, with a shell and a context of its own: " +
		"it knows only what your message says. Its report comes as a message that wakes you, so end your turn if you have nothing else to do."}
	properties := tools.Object{
		"agent_name": tools.StringSchema("Which agent to start."),
		"message":    tools.StringSchema("The task, with all that the agent needs to know."),
		"hands":      listSchema("The only hands that it may use, out of: " + listNames(hands) + ". The default is all."),
	}
	if len(team.Roster) > 0 {
		lines = append(lines, "These agents are ready:")
	}
	for _, agent := range team.Roster {
		line := fmt.Sprintf("- %q", agent.Name)
		if agent.ID == coordinator.ID {
			line += " (a copy of you, which cannot start others)"
		}
		if agent.Description != nil {
			line += ": " + *agent.Description
		}
		lines = append(lines, line)
	}
	if team.Inline {
		lines = append(lines, "A name of your own choosing defines a new agent, which runs on your model.")
		properties["system"] = tools.StringSchema("For a new agent: its system prompt.")
		properties["tools"] = listSchema("For a new agent: the only ones of your tools that it gets. The default is all.")
	}
	return tools.Builtin(wire.CreateAgentTool, strings.Join(lines, "\n"), properties, "agent_name", "message")
}

func listNames(hands []wire.Hand) string {
	var names []string
	for _, h := range hands {
		names = append(names, h.Name)
	}
	return strings.Join(names, ", ")
}

// Mail returns the event that sends a message to a thread.
func Mail(to session.Thread, content []model.Block) session.Entry {
	return session.NewEvent(session.AgentSent, session.MessageSent{To: to.ThreadID, AgentName: to.AgentName, Content: content})
}
