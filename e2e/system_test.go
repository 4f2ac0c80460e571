//go:build linux

package e2e

import (
	"strings"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func system(text string) obj {
	return obj{"type": "system.message", "content": list{obj{"type": "text", "text": text}}}
}

// rolesOf lists a request's roles, with the text of each system turn.
func rolesOf(req *standin.Request) string {
	var roles []string
	for _, m := range req.Messages {
		roles = append(roles, m.Role)
		if m.Role == "system" {
			roles = append(roles, "("+m.Blocks[0].Text+")")
		}
	}
	return strings.Join(roles, " ")
}

func TestASystemMessageFollowsItsMessageAndStays(t *testing.T) {
	t.Parallel()
	reply, release := held(says("first reply"))
	r := start(t, reply, says("second"), says("third"))
	s := r.session()
	s.send(message("one"))
	r.awaitRequests(1)

	sent, err := r.sdk.Beta.Sessions.Events.Send(t.Context(), s.id, anthropic.BetaSessionEventSendParams{
		Events: []anthropic.BetaManagedAgentsEventParamsUnion{
			{OfUserMessage: &anthropic.BetaManagedAgentsUserMessageEventParams{
				Content: []anthropic.BetaManagedAgentsUserMessageEventParamsContentUnion{{OfText: &anthropic.BetaManagedAgentsTextBlockParam{Text: "two"}}},
			}},
			{OfSystemMessage: &anthropic.BetaManagedAgentsSystemMessageEventParams{
				Content: []anthropic.BetaManagedAgentsSystemContentBlockParam{{Text: "be brief"}},
			}},
		},
	})
	must(t, err)
	has(t, s.history().last(), obj{"type": "system.message", "id": sent.Data[1].ID, "processed_at": nil})
	release()
	inOrder(t, s.untilIdle("end_turn"), wakes, "user.message", speaks, "user.message system.message", speaks, rests)

	s.turn("three")
	equal(t, "the conversation", rolesOf(r.lastRequest()), "user assistant user system (be brief) assistant user")
	equal(t, "the list", r.all(s.path+"/events?types[]=system.message").texts(), []string{"be brief"})
}

func TestASystemMessageWaitsForAllResultsAndIsNotRepeated(t *testing.T) {
	t.Parallel()
	r := start(t, standin.Answer(standin.Call("lookup", "{}"), standin.Call("lookup", "{}")), says("done"))
	s := r.session(customTool("lookup"))
	s.send(message("go"))
	open := s.untilAsked()
	r.refuses(400, "waiting on responses", "POST "+s.path+"/events", batch(message("hurry"), system("be brief")))

	s.send(result(open[0], "a"), system("be brief"))
	equal(t, "the calls that remain", s.untilAsked(), open[1:])
	s.send(result(open[0], "a"), system("be brief"))
	s.send(result(open[1], "b"))
	equal(t, "the system messages", s.untilIdle("end_turn").of("system.message").texts(), []string{"be brief"})
	equal(t, "the conversation", rolesOf(r.lastRequest()), "user assistant user system (be brief)")
}

func TestAnOlderModelTakesNoSystemMessage(t *testing.T) {
	t.Parallel()
	r := startTenant(t)
	s := r.sessionOn("claude-haiku-4-5")
	r.refusesFor("model_does_not_support_mid_conversation_system", s.path+"/events", batch(message("one"), system("be brief")))
	equal(t, "the messages of a further turn", s.turn("two").of("user.message").texts(), []string{"two"})
}
