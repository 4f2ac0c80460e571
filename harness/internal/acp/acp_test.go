package acp

import (
	"encoding/json"
	"testing"
	"unicode/utf8"

	"github.com/wakeful/wakeful/internal/wire"
)

func FuzzParse(f *testing.F) {
	f.Add(`{"id":1,"result":{"protocolVersion":1,"agentCapabilities":{"loadSession":true}}}`)
	f.Add(`{"id":"a","method":"session/request_permission","params":{"toolCall":{"toolCallId":"c","rawInput":{"a":"\ud800"}},"options":[{"kind":"allow_once","optionId":"y"}]}}`)
	f.Add(`{"method":"session/update","params":{"update":{"sessionUpdate":"tool_call","content":[{"type":"diff","path":"p"},{"content":{"text":"t"}}]}}}`)
	f.Fuzz(func(t *testing.T, line string) {
		message, ok := Parse(line)
		if !ok {
			return
		}
		stored := wire.JSON(message)
		if !utf8.Valid(stored) || !json.Valid(stored) {
			t.Fatalf("the log cannot hold %s", stored)
		}
		if call := message.Call; call != nil && (call.EventInput()[0] != '{' || !wire.ValidToolName(call.EventName())) {
			t.Fatalf("an event cannot show %s", stored)
		}
	})
}

func TestOnlyACallOnTheGatewayEscapesThePolicyOfItsKind(t *testing.T) {
	for name, c := range map[string]struct {
		call Call
		want bool
	}{
		"named as an MCP tool":        {Call{Kind: "other", Title: "mcp__wakeful__lookup"}, true},
		"a tool that is not offered":  {Call{Kind: "other", Title: "mcp__wakeful__other"}, false},
		"a command with such a title": {Call{Kind: "execute", Title: "wakeful_lookup", Input: []byte(`{"command":"wakeful_lookup"}`)}, false},
		"a command with such fields":  {Call{Kind: "execute", Input: []byte(`{"server":"wakeful","tool":"lookup","command":"rm x"}`)}, false},
		"an edit with such fields":    {Call{Kind: "edit", Input: []byte(`{"server":"wakeful","tool":"lookup"}`)}, false},
	} {
		if got := c.call.IsOnServer([]string{"lookup"}); got != c.want {
			t.Errorf("%s: got %t", name, got)
		}
	}
}
