//go:build linux

package e2e

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/anthropics/anthropic-sdk-go/v2"
	"github.com/coder/websocket"
	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/apispec"
	"github.com/wakeful/wakeful/internal/wire/openapi"
)

// ownRows returns the row of routeTable for each operation in Wakeful's OpenAPI file, by its pattern there.
func ownRows() map[string]row {
	rows := map[string]row{}
	for pattern, row := range routeTable {
		if operation, ok := spec.OwnOperation(httptest.NewRequest(strings.Fields(pattern)[0], row.path, nil)); ok {
			rows[operation.Pattern()] = row
		}
	}
	return rows
}

// knownNames returns the sorted names that the refusal of an unknown one lists after these words.
func (r *rig) knownNames(words, route string, body any) []string {
	r.t.Helper()
	_, err := r.try(route, body)
	refusal, ok := errors.AsType[*anthropic.Error](err)
	if !ok {
		r.t.Fatalf("%s gave %v, want a refusal", route, err)
	}
	message := gjson.Get(refusal.RawJSON(), "error.message").Str
	contains(r.t, message, words)
	_, names, _ := strings.Cut(message, words)
	if names == "none" {
		return nil
	}
	return slices.Sorted(strings.SplitSeq(names, ", "))
}

func TestTheOpenAPIFileAgreesWithTheServer(t *testing.T) {
	t.Parallel()
	r := start(t)
	resp, err := r.raw(http.MethodGet, "/wakeful/v1/openapi.yaml", nil)
	must(t, err)
	defer resp.Body.Close()
	served, err := io.ReadAll(resp.Body)
	must(t, err)
	equal(t, "the file that is served", string(served), openapi.YAML)

	// The server looks at only these two before it looks at a request's parameters and fields.
	endpoint := r.create(webhooksPath, obj{"url": "https://hooks.example", "enabled_events": list{"agent.deleted"}})
	fill := strings.NewReplacer("{port}", "1", "{endpoint_id}", endpoint)
	parameter := regexp.MustCompile(`\{\w+\}`)
	ranks := map[string]rank{"read-only": readOnly, "member": member, "admin": admin, "harness": admin, "operator": operator}
	rows := ownRows()
	for _, operation := range spec.OwnOperations() {
		t.Run(operation.Pattern(), func(t *testing.T) {
			c := r.as(r.key)
			c.t = t
			// TestNoKeyReachesAnotherWorkspace holds the server to its row.
			row, hasRow := rows[operation.Pattern()]
			needs, isRole := ranks[operation.Role]
			equal(t, "that it has a row and an x-role", hasRow && isRole, true)
			equal(t, "the rank of its x-role", needs, row.needs)
			equal(t, "that it offers an Idempotency-Key which is refused", operation.Idempotent && (row.keys || row.secret), false)

			route := parameter.ReplaceAllString(fill.Replace(operation.Pattern()), "x")
			equal(t, "its query parameters", c.knownNames("this route takes ", route+"?unknown=1", nil), operation.Query)
			if operation.Fields != nil {
				equal(t, "the fields of its body", c.knownNames("known fields: ", route, obj{"unknown": 1}), operation.Fields)
			}
		})
	}
}

// An ownTally notes which of Wakeful's own operations succeed.
type ownTally struct {
	http.RoundTripper
	served sync.Map
}

func (c *ownTally) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.RoundTripper.RoundTrip(req)
	if operation, ok := spec.OwnOperation(req); ok && err == nil && resp.StatusCode < http.StatusBadRequest {
		c.served.Store(operation.Pattern(), true)
	}
	return resp, err
}

// Other tests reach many of these routes only through the command, whose replies are not checked.
func TestEveryOwnOperationSucceeds(t *testing.T) {
	t.Parallel()
	r := start(t)
	count := &ownTally{RoundTripper: r.http.Transport}
	r.http.Transport = count

	useASandbox(r)
	serveAWake(r)
	r.postForm(apispec.OwnPrefix+"skills", skillPart("files"))
	r.do("DELETE "+apispec.OwnPrefix+"skills/tables", nil)

	rows := ownRows()
	for _, operation := range spec.OwnOperations() {
		row := rows[operation.Pattern()]
		servedInTheTenantsTest := row.refusal == "" && (row.needs < operator || row.keys)
		if _, served := count.served.Load(operation.Pattern()); !served && !servedInTheTenantsTest {
			t.Errorf("no request for %s succeeded", operation.Pattern())
		}
	}
}

// useASandbox uses each way into a sandbox, and reads the lists that this fills.
func useASandbox(r *rig) {
	t := r.t
	s := r.session()
	r.post(s.hands(), obj{"name": "second", "environment_id": r.get(s.path).Get("environment_id").Str})
	r.do("DELETE "+s.hands()+"/second", nil)

	hand := s.hands() + "/main"
	var archive bytes.Buffer
	packer := tar.NewWriter(&archive)
	must(t, packer.WriteHeader(&tar.Header{Name: "empty", Mode: 0o644}))
	must(t, packer.Close())
	has(t, r.do("PUT "+hand+"/files?name=empty", archive.String()), obj{"files": 1})
	r.get(hand + "/files/content?path=empty")

	s.operate("main", "ln -s empty link")
	has(t, r.get(hand+"/files"), obj{`data.#(name=="link").target`: "empty"})
	has(t, r.get(s.accessPath("/executions")), obj{"data.#": 1})
	has(t, r.get(apispec.OwnPrefix+"sandboxes"), obj{"data.0.session_id": s.id})
	has(t, r.get(apispec.OwnPrefix+"own_sessions"), obj{"data.0.id": s.id})

	r.upgrade(hand + "/terminal?command=true&rows=40")
	r.get(s.accessPath("/terminals/" + s.lastTerminal().Get("id").Str + "/content"))
	s.startDevServer()
	r.upgrade(fmt.Sprint(hand, "/ports/", echoPort))
}

// serveAWake uses each route of a remote harness, and each form of a model's reply.
func serveAWake(r *rig) {
	s := r.remoteSession(nil, nil)
	s.send(message("hello"))
	process := r.harnessProcess()
	process.claimWake().must("release", "", obj{})
	w := process.claimWake()
	w.must("heartbeat", "", obj{})
	w.must("events", "events", remoteMessage("hello"))
	w.must("calls", "call", obj{"name": "unknown", "input": obj{}})

	question := list{obj{"role": "user", "content": "$ true"}}
	for route, body := range map[string]obj{
		"model/v1/messages":         w.modelRequest(question...),
		"model/v1/chat/completions": {"model": "any", "messages": question},
		"model/v1/responses":        {"model": "any", "input": question},
	} {
		equal(r.t, "the status of an empty request to "+route, w.post(route, route, obj{}).status, http.StatusBadRequest)
		for _, stream := range []bool{false, true} {
			body["stream"] = stream
			w.must(route, fmt.Sprint(route, stream), body)
		}
	}
	logged := process.asHarness("GET "+w.path+"/effects?limit=2", nil, "Wakeful-Lease", w.Get("lease").Str)
	has(r.t, logged.Result, obj{"data.#.key": list{"events", "call"}})
	w.must("end", "end", obj{"memo": 1})
	s.untilIdle("end_turn")
	s.send(message("again"))
	has(r.t, process.claimWake().memos(""), obj{"data.0.memo": 1})
}

// upgrade opens a WebSocket through the checked client, and closes it.
func (r *rig) upgrade(path string) {
	r.t.Helper()
	options := &websocket.DialOptions{HTTPClient: r.http, HTTPHeader: http.Header{"X-Api-Key": {r.key}}}
	ws, _, err := websocket.Dial(r.t.Context(), r.url+path, options) //nolint:bodyclose // the library does
	must(r.t, err)
	_ = ws.CloseNow() // the server may have been first
}
