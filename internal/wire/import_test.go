package wire

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/wakeful/wakeful/session"
)

const (
	storedAgent = `{"type":"agent","id":"a","version":1,"name":"a","model":{"id":"m"}}`
	storedImage = `{"type":"image","source":{"type":"base64","media_type":"image/png","data":"AA=="}}`
)

var deepInput = strings.Repeat(`{"a":`, MaxDepth) + "1" + strings.Repeat("}", MaxDepth)

var refusedImports = []struct{ entryType, body, private, want string }{
	{"other.event", `{}`, "", "is not an event"},
	{session.UserMessage, `[]`, "", "body: must be an object"},
	{session.UserMessage, `{"content":7}`, "", "body.content: must be an array"},
	{session.UserMessage, `{"content":[{"type":"tool_use"}]}`, "", "body.content[0].type"},
	{session.UserMessage, `{"content":[{"type":"text","text":""}]}`, "", "text: must not be empty"},
	{session.UserMessage, `{"content":[{"type":"image"}]}`, "", "source: is required"},
	{session.UserMessage, `{"content":[{"type":"image","source":{"type":"base64","media_type":"","data":"AA=="}}]}`, "", "media_type"},
	{session.UserMessage, `{"content":[{"type":"image","source":{"type":"text","media_type":"text/plain","data":"a"}}]}`, "", "must be a document's"},
	{session.UserMessage, `{"content":[{"type":"document","source":{"type":"url"}}]}`, "", "url: is required"},
	{session.AgentMessage, `{"content":[` + storedImage + `]}`, "", `cannot have a block of the type "image"`},
	{session.AgentSent, `{"content":[` + storedImage + `]}`, "", `cannot have a block of the type "image"`},
	{session.AgentToolResult, `{"mcp_tool_use_id":"c"}`, "", "names no call"},
	{session.AgentToolResult, `{"tool_use_id":"c","content":[{"type":"search_result","source":"u","citations":{"enabled":true},"content":[{"type":"text","text":"a"}]}]}`, "", "title"},
	{session.UserToolConfirmation, `{"tool_use_id":"c","result":"ask"}`, "", "body.result"},
	{session.AgentToolUse, `{"name":"t","input":[],"evaluated_permission":"allow"}`, "", "body.input"},
	{session.AgentToolUse, `{"name":"t","input":{"a":` + deepInput + `},"evaluated_permission":"allow"}`, "", "64 levels"},
	{session.AgentToolUse, `{"name":"t","input":{}}`, "", "body.evaluated_permission"},
	{session.AgentToolUse, `{"name":"t","input":{},"evaluated_permission":"allow","evaluation":{"type":"x"}}`, "", "body.evaluation"},
	{session.AgentMCPToolUse, `{"name":"t","input":{},"evaluated_permission":"allow"}`, "", "mcp_server_name"},
	{session.StatusIdle, `{}`, "", "body.stop_reason"},
	{session.ThreadIdle, `{"stop_reason":{"type":"requires_action"}}`, "", "has event_ids"},
	{session.EvaluationEnd, `{"result":"fine"}`, "", "body.result"},
	{session.UserDefineOutcome, `{"outcome_id":"o","description":"d","rubric":{"type":"text","content":" "},"max_iterations":1}`, "", "how to grade"},
	{session.Error, `{"error":{"type":"other","retry_status":{"type":"retrying"}}}`, "", "error.type"},
	{session.Error, `{"error":{"type":"media_rejected_error"}}`, "", "error.retry_status"},
	{session.Error, `{"error":{"type":"repository_clone_error","retry_status":{"type":"retrying"}}}`, "", "fields of its type"},
	{session.Updated, `{"title":7}`, "", "body.title"},
	{session.Updated, `{"metadata":{"":"a"}}`, "", "body.metadata"},
	{session.Updated, `{"agent":{"id":"a"}}`, "", "body.agent"},
	{session.Updated, `{"budget":{"type":"limit","max_list_cost":{"currency":"USD","amount":"0"}}}`, "", "budget.max_list_cost.amount"},
	{session.Usage, `{"usage":{"list_cost":{"currency":"USD","amount":"-1"}}}`, "", "usage.list_cost.amount"},
	{session.Usage, `{"usage":{"list_cost":{"currency":"EUR","amount":"0"}}}`, "", "usage.list_cost.currency"},
	{session.ThreadCreated, `{"session_thread_id":"a b"}`, `{"agent":` + storedAgent + `}`, "is not an id"},
	{session.ThreadCreated, `{"session_thread_id":"t"}`, `{}`, "private.agent"},
	{session.ThreadCreated, `{"session_thread_id":"t","workflow_run_id":""}`, `{"agent":` + storedAgent + `}`, "body.workflow_run_id"},
	{session.RunCreated, `{"workflow_run_id":"r","name":"n","phases":[{"id":"a b","name":"p"}]}`, "", "body.phases[0].id"},
	{session.RunCreated, `{"workflow_run_id":"r","name":"` + strings.Repeat("n", 257) + `"}`, "", "body.name"},
	{session.RunIdle, `{}`, "", "body.workflow_run_id"},
	{session.RunEnded, `{"workflow_run_id":"r","result":{"type":"error"}}`, "", "body.result.error"},
	{session.RunFailed, `{"workflow_run_id":null,"error":{"type":"other","message":"m"}}`, "", "body.error.type"},
	{session.PhaseEnded, `{"workflow_run_id":"r","workflow_run_phase_id":"p"}`, "", "body.phase_started_id"},
	{session.Created, "", `{"agent":` + storedAgent + `,"skills":[{}]}`, "private.skills[0]"},
	{session.Created, "", `{"agent":` + storedAgent + `,"agent_metadata":{"wakeful.x":"y"}}`, "wakeful.x"},
	{session.Created, "", `{"agent":` + storedAgent + `,"resources":[{"type":"file","file_id":"f","mount_path":"/etc/passwd"}]}`, "resources[0].mount_path"},
	{session.Remounted, "", `{"added":[{"type":"memory_store"}]}`, "holds only files"},
}

func imported(entryType, body, private string) (session.Entry, error) {
	e := session.Entry{Type: entryType}
	if body != "" {
		e.Body = json.RawMessage(body)
	}
	if private != "" {
		e.Private = json.RawMessage(private)
	}
	return CheckImported(e)
}

func TestAnImportNamesTheProblem(t *testing.T) {
	for _, c := range refusedImports {
		if _, err := imported(c.entryType, c.body, c.private); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s %.90s %.90s: got %v, want %q", c.entryType, c.body, c.private, err, c.want)
		}
	}
}

func TestAnImportKeepsOnlyKnownFields(t *testing.T) {
	longTitle := `{"content":[{"type":"document","source":{"type":"url","url":"u"},"title":"` + strings.Repeat("t", 501) + `"}]}`
	deepCall := `{"name":"t","input":` + deepInput + `,"evaluated_permission":"allow"}`
	for _, c := range []struct{ entryType, body, want string }{
		{session.UserMessage, longTitle, longTitle},
		{session.AgentToolUse, deepCall, deepCall},
		{session.AgentThinking, `{"id":"forged"}`, `{}`},
		{session.AgentMessage, `{"content":[{"type":"text","text":"a","title":"b"}],"x":1}`, `{"content":[{"type":"text","text":"a"}]}`},
		{session.AgentToolResult, `{"tool_use_id":"c","mcp_tool_use_id":"d","session_thread_id":"t"}`, `{"tool_use_id":"c","content":[],"is_error":false}`},
		{session.RunCreated, `{"workflow_run_id":"r","name":"n","script":"s"}`, `{"workflow_run_id":"r","name":"n","description":null,"phases":[]}`},
		{session.Updated, `{"title":null,"budget":null}`, `{"title":null,"budget":null}`},
		{
			session.AgentToolResult,
			`{"tool_use_id":"c","content":[{"type":"search_result","source":"u","title":"t","content":[{"type":"text","text":"a"}]}]}`,
			`{"tool_use_id":"c","content":[{"type":"search_result","citations":{"enabled":false},"source":"u","title":"t","content":[{"type":"text","text":"a"}]}],"is_error":false}`,
		},
	} {
		if e, err := imported(c.entryType, c.body, ""); err != nil || string(e.Body) != c.want {
			t.Errorf("%s %.90s: got %.200s, %v", c.entryType, c.body, e.Body, err)
		}
	}
}

func FuzzCheckImported(f *testing.F) {
	types := slices.Sorted(maps.Keys(importedBodies))
	for _, c := range refusedImports {
		f.Add(uint(max(slices.Index(types, c.entryType), 0)), c.body)
	}
	f.Fuzz(func(t *testing.T, i uint, body string) {
		if !json.Valid([]byte(body)) {
			return
		}
		once, err := imported(types[i%uint(len(types))], body, "")
		if err != nil {
			return
		}
		if twice, err := CheckImported(once); err != nil || string(twice.Body) != string(once.Body) {
			t.Fatalf("%s imports again as %s, %v", once.Body, twice.Body, err)
		}
	})
}
