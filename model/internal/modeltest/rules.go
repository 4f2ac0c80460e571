package modeltest

import (
	"encoding/json"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/model"
)

func extraHeaders(t *testing.T, s Subject) {
	const token = "gateway-secret"
	headers := http.Header{"x-gateway-auth": {"Bearer " + token}}
	p := s.Start(t, Setup{Key: key, Headers: headers, Respond: func(r *standin.Request) standin.Reply {
		return standin.Fail(http.StatusBadRequest, "got <"+strings.TrimPrefix(r.Header.Get("X-Gateway-Auth"), "Bearer ")+">")
	}})
	_, err := p.Generate(t.Context(), Ask(s.Model, "go"), nil)
	_ = WantError(t, err, model.Rejected, "got <[key]>")

	_, err = s.Start(t, Setup{Key: key, Headers: http.Header{"X-Team": {token + "\r\nHost: a"}}}).Generate(t.Context(), Ask(s.Model, "go"), nil)
	if e := WantError(t, err, model.Rejected, "X-Team"); strings.Contains(e.Message, token) {
		t.Error(e.Message)
	}
}

// heldBackCall has the service fall silent within a call's input. Only the limit on
// time without content may end that.
func heldBackCall(t *testing.T, s Subject) {
	silent := standin.Reply{Blocks: []standin.Block{standin.Bash("cat a b")}, After: 1, Fault: standin.Hang}
	var err error
	// A busy machine may take longer than the first limit to reach the call.
	for _, patience := range []time.Duration{brief, 20 * brief} {
		p := s.Start(t, Setup{Key: key, Respond: standin.Sequence(silent), ByteTimeout: patience, ContentTimeout: patience * 3 / 2})
		_, err = p.Generate(t.Context(), Ask(s.Model, "go"), nil)
		if err != nil && strings.Contains(err.Error(), "sent no content") {
			return
		}
	}
	t.Errorf("got %v", err)
}

func refusedTool(t *testing.T, s Subject) {
	var attempts atomic.Int32
	p := s.Start(t, Setup{Key: key, Respond: func(*standin.Request) standin.Reply {
		attempts.Add(1)
		return standin.Fail(http.StatusBadRequest, "tools.1.custom.input_schema: JSON schema is invalid")
	}})
	req := Ask(s.Model, "go")
	req.Tools = append(req.Tools, model.Tool{
		Name:        "mcp__tracker__find_issues",
		InputSchema: json.RawMessage(`{"type":"object","properties":{"limit":{"type":"integer","minimum":1}}}`),
	})
	_, err := p.Generate(t.Context(), req, nil)
	_ = WantError(t, err, model.Rejected, "the tool find_issues of the MCP server tracker: give that tool enabled: false")
	if n := attempts.Load(); n != 2 { // mending changes nothing here, so only the simplified schema is tried
		t.Errorf("made %d attempts", n)
	}
}
