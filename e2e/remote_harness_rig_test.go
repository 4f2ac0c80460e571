//go:build linux

package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"strings"
	"time"

	"github.com/tidwall/gjson"
)

const remoteName = "loop"

// remoteSession starts a session on the remote harness, with these fields in its agent and in itself.
func (r *rig) remoteSession(agentFields, sessionFields obj) *session {
	r.t.Helper()
	agent := obj{"metadata": obj{"wakeful.harness": "remote/" + remoteName}}
	maps.Copy(agent, agentFields)
	body := obj{"agent": r.agent("remote", agent), "environment_id": r.environment()}
	maps.Copy(body, sessionFields)
	return r.attach(r.create("/v1/sessions", body))
}

// harnessProcess returns a client with a new key of the remote harness.
func (r *rig) harnessProcess() *rig {
	r.t.Helper()
	client, _ := r.newKey(obj{"role": "harness", "harness": remoteName})
	return client
}

// A harnessReply has the status 0 if the connection broke.
type harnessReply struct {
	gjson.Result
	status int
	header http.Header
}

// outcome is "ok", "cut off", the code of a conflict, or else the status and the body.
func (h harnessReply) outcome() string {
	if code := h.header.Get("Wakeful-Wake-Error"); code != "" && h.status == http.StatusConflict {
		return code
	}
	if h.status == 0 {
		return "cut off: " + h.Raw
	}
	if h.status == http.StatusOK {
		return "ok"
	}
	return fmt.Sprint(h.status, " ", h.Raw)
}

// asHarness sends a request with these pairs of headers. It may be called from any goroutine.
func (r *rig) asHarness(route string, body any, headers ...string) harnessReply {
	method, path, _ := strings.Cut(route, " ")
	req, err := http.NewRequestWithContext(r.t.Context(), method, r.url+path, strings.NewReader(encode(body)))
	if err != nil {
		return harnessReply{Result: gjson.Parse(encode(err.Error()))}
	}
	req.Header.Set("Authorization", "Bearer "+r.key)
	req.Header.Set("Content-Type", "application/json")
	for i := 0; i < len(headers); i += 2 {
		req.Header.Set(headers[i], headers[i+1])
	}
	resp, err := r.http.Do(req)
	if err != nil {
		return harnessReply{Result: gjson.Parse(encode(err.Error()))}
	}
	defer resp.Body.Close()
	data, _ := io.ReadAll(resp.Body) // a body that is cut fails the test's checks
	return harnessReply{gjson.Result{Type: gjson.JSON, Raw: string(data)}, resp.StatusCode, resp.Header}
}

func (r *rig) tryClaim(waitSeconds, leaseSeconds int) harnessReply {
	return r.asHarness("POST /wakeful/v1/harnesses/"+remoteName+"/claim", obj{"wait_seconds": waitSeconds, "lease_seconds": leaseSeconds})
}

// A claimedWake has a lease that outlasts any test, so it needs no heartbeats.
type claimedWake struct {
	gjson.Result
	process *rig
	path    string
}

func (r *rig) claimWake() *claimedWake {
	r.t.Helper()
	return r.claimed(r.tryClaim(50, 300))
}

func (r *rig) claimed(reply harnessReply) *claimedWake {
	r.t.Helper()
	equal(r.t, "the claim", reply.outcome(), "ok")
	return &claimedWake{reply.Result, r, "/wakeful/v1/sessions/" + reply.Get("session_id").Str + "/wakes/" + reply.Get("id").Str}
}

func (r *rig) nothingToClaim() {
	r.t.Helper()
	equal(r.t, "the status of a claim", r.tryClaim(0, 300).status, http.StatusNoContent)
}

// expireLeases lets enough time pass for every lease to run out, and for no harness to count as away.
func (r *rig) expireLeases() {
	r.t.Helper()
	r.alter(`UPDATE wakes SET free_at = $1, term = 0`, time.Now().Add(-time.Millisecond).UnixMicro())
}

func (w *claimedWake) post(route, key string, body any, headers ...string) harnessReply {
	headers = append(headers, "Wakeful-Lease", w.Get("lease").Str)
	if key != "" {
		headers = append(headers, "Wakeful-Effect-Key", key)
	}
	return w.process.asHarness("POST "+w.path+"/"+route, body, headers...)
}

// must is post for a request that has to succeed.
func (w *claimedWake) must(route, key string, body any, headers ...string) gjson.Result {
	w.process.t.Helper()
	reply := w.post(route, key, body, headers...)
	equal(w.process.t, "the outcome of "+route, reply.outcome(), "ok")
	return reply.Result
}

func (w *claimedWake) memos(query string) gjson.Result {
	w.process.t.Helper()
	reply := w.process.asHarness("GET "+w.path+"/memos?"+query, nil, "Wakeful-Lease", w.Get("lease").Str)
	equal(w.process.t, "the outcome of listing memos", reply.outcome(), "ok")
	return reply.Result
}

func (w *claimedWake) modelRequest(messages ...any) obj {
	return obj{"model": "any", "max_tokens": 1000, "system": w.Get("system").Str, "tools": json.RawMessage(w.Get("tools").Raw), "messages": messages}
}

// run is a whole harness: it calls the model, and the tools that the model asks for, and then ends
// the wake. It returns the outcome of its last request.
func (w *claimedWake) run() string {
	messages := []any{obj{"role": "user", "content": json.RawMessage(w.Get("input").Raw)}}
	for step := 0; ; step++ {
		reply := w.post("model/v1/messages", fmt.Sprint("model ", step), w.modelRequest(messages...))
		if reply.status != http.StatusOK {
			return reply.outcome()
		}
		var results list
		for _, use := range reply.Get(`content.#(type=="tool_use")#`).Array() {
			result := w.post("calls", "call "+use.Get("id").Str, obj{"name": use.Get("name").Str, "input": json.RawMessage(use.Get("input").Raw)})
			if result.status != http.StatusOK {
				return result.outcome()
			}
			results = append(results, obj{
				"type": "tool_result", "tool_use_id": use.Get("id").Str, "content": json.RawMessage(result.Get("content").Raw), "is_error": result.Get("is_error").Bool(),
			})
		}
		if results == nil {
			return w.post("end", "end", obj{"memo": obj{"steps": step}}).outcome()
		}
		messages = append(messages, obj{"role": "assistant", "content": json.RawMessage(reply.Get("content").Raw)}, obj{"role": "user", "content": results})
	}
}

// runs checks how run ends.
func (w *claimedWake) runs(outcome string) {
	w.process.t.Helper()
	equal(w.process.t, "the end of the loop", w.run(), outcome)
}

// begin starts run, and returns what waits for its outcome. The client's timeout bounds that wait.
func (w *claimedWake) begin() (outcome func() string) {
	ended := make(chan string, 1)
	go func() { ended <- w.run() }()
	return func() string { return <-ended }
}

// countedCommand waits for the file "go", and then prints how often it has been started.
const countedCommand = "$ echo >>starts; until [ -e go ]; do sleep 0.02; done; wc -l <starts"

func remoteMessage(text string) obj {
	return obj{"events": list{obj{"type": "agent.message", "content": list{obj{"type": "text", "text": text}}}}}
}
