package harness

import (
	"fmt"
	"strings"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/session"
)

type object = map[string]any

func text(description string) object { return object{"type": "string", "description": description} }

func names(description string) object {
	return object{"type": "array", "items": object{"type": "string"}, "description": description}
}

func teamOffer(name, description string, properties object, required ...string) offer {
	schema := object{"type": "object", "properties": properties, "required": append([]string{}, required...)}
	tool := model.Tool{Name: name, Description: description, InputSchema: wire.JSON(schema)}
	return offer{Tool: tool, policy: wire.AlwaysAllow, event: session.AgentToolUse, team: true}
}

// teamOffers lists the tools by which the thread turns to others. A child has only its parent.
func (t *thread) teamOffers() (offers []offer) {
	if t.id != "" && t.id != Operator {
		return []offer{
			teamOffer(wire.SendToParentTool, "Sends your report, or a question, to the agent that gave you the task, and ends your turn. Its answer, if any, wakes you.", object{
				"message":      text("All that it needs to know, since it sees none of your work."),
				"keep_working": object{"type": "boolean", "description": "Set it for news along the way, after which your turn goes on."},
			}, "message"),
			teamOffer(wire.SubmitResultTool, "Hands in the result of your task, and ends your turn.", object{"result": text("The whole result.")}, "result"),
		}
	}
	team := t.agent.Multiagent.Team()
	if len(team.Roster) > 0 || team.Inline {
		offers = []offer{
			t.createOffer(team),
			teamOffer(wire.SendToAgentTool, "Sends a further message to an agent that you have created. It remembers its earlier work, and reports again.",
				object{"agent": text("Its id, or its name if no other has that."), "message": text("What to tell it.")}, "agent", "message"),
			teamOffer(wire.ListAgentsTool, "Lists the agents that you have created, and what each is doing. Do not poll it: reports come by themselves.", object{}),
			teamOffer(wire.WaitTool, "Waits for the next report from the agents that you have created. Call it again while others are still at work.", object{}),
		}
	}
	if team.Advisor != "" {
		offers = append(offers, teamOffer(wire.AdvisorTool, "Asks another model for advice, and waits for it. The advisor reads this whole conversation, so it needs no input. "+
			"Use it before a decision that is hard to undo, when you are stuck, or to check work that you think is done.", object{}))
	}
	return offers
}

func (t *thread) createOffer(team wire.Team) offer {
	lines := []string{"Starts another agent on a task, and returns at once. It works in parallel with you, in the same files, with a shell and a context of its own: " +
		"it knows only what your message says. Its report comes as a message that wakes you, so end your turn if you have nothing else to do."}
	properties := object{
		"agent_name": text("Which agent to start."),
		"message":    text("The task, with all that the agent needs to know."),
		"hands":      names("The only hands that it may use, out of: " + strings.Join(namesOf(t.s.boxes), ", ") + ". The default is all."),
	}
	if len(team.Roster) > 0 {
		lines = append(lines, "These agents are ready:")
	}
	for _, agent := range team.Roster {
		line := fmt.Sprintf("- %q", agent.Name)
		if agent.ID == t.agent.ID {
			line += " (a copy of you, which cannot start others)"
		}
		if agent.Description != nil {
			line += ": " + *agent.Description
		}
		lines = append(lines, line)
	}
	if team.Inline {
		lines = append(lines, "A name of your own choosing defines a new agent, which runs on your model.")
		properties["system"] = text("For a new agent: its system prompt.")
		properties["tools"] = names("For a new agent: the only ones of your tools that it gets. The default is all.")
	}
	return teamOffer(wire.CreateAgentTool, strings.Join(lines, "\n"), properties, "agent_name", "message")
}
