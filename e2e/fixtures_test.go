//go:build linux

package e2e

import (
	"archive/zip"
	"encoding/json"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"github.com/tidwall/gjson"
)

// A fixture is a zip of a data directory that an earlier Wakeful left behind, in
// data/, and of a [record]. Once released it never changes: if a test of one
// fails, users' data is at stake, and it is the server that needs mending.
const fixtures = "testdata/fixtures"

// A record is all that the test knows of a fixture, so that a new one needs no
// code. Old records must keep their meaning: only add fields.
type record struct {
	Reads  []recordedRead `json:"reads"`
	Turns  []recordedTurn `json:"turns"`
	Secret struct {
		Session  string `json:"session"`
		Variable string `json:"variable"` // its credential is for the site's host "api"
		Value    string `json:"value"`
	} `json:"secret"`
	Webhook struct {
		ID     string `json:"id"` // it hears of session.status_idled
		Secret string `json:"secret"`
	} `json:"webhook"`
	Deployment string `json:"deployment"`
	// Export is a turn for the session in export.tar.
	Export recordedTurn `json:"export"`
}

// A recordedRead is a GET and its reply, which is either JSON or text.
type recordedRead struct {
	Key    string          `json:"key"`
	Path   string          `json:"path"`
	Status int             `json:"status"`
	JSON   json.RawMessage `json:"json,omitempty"`
	Text   string          `json:"text,omitempty"`
}

// A recordedTurn is how a session is to go on.
type recordedTurn struct {
	Name    string `json:"name"`
	Key     string `json:"key"`
	Session string `json:"session"`
	Send    obj    `json:"send"`
	Answer  string `json:"answer"` // part of the agent's last words
	Told    string `json:"told"`   // part of the old conversation, which the model must get again
}

func TestDataOfEveryReleaseOpensWhole(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(filepath.Join(fixtures, "*.zip"))
	if err != nil || len(files) == 0 {
		t.Fatal("there is no fixture in", fixtures)
	}
	for _, file := range files {
		t.Run(filepath.Base(file), func(t *testing.T) {
			t.Parallel()
			opensWhole(t, file)
		})
	}
}

func opensWhole(t *testing.T, file string) {
	r := team(t)
	site, hook := r.site(), r.hook()
	was, export := r.unpackFixture(file)
	r.serve()
	for _, read := range was.Reads {
		r.readsAs(read)
	}
	if t.Failed() {
		return
	}
	needIsolation(t)

	// Its old port is not allowed, so nothing has gone there.
	hook.trusts(was.Webhook.Secret)
	r.post(webhooksPath+"/"+was.Webhook.ID, obj{"url": hook.url})
	for _, turn := range was.Turns {
		prefix := func() string {
			return r.as(turn.Key).get("/wakeful/v1/sessions/" + turn.Session + "/context").Get("[system,tools]").Raw
		}
		recorded := prefix()
		r.goesOn(turn)
		equal(t, "the system prompt and tools of "+turn.Name, prefix(), recorded)
	}

	// The proxy's stored authority is valid only between two dates, hence -k.
	r.attach(was.Secret.Session).sh(`curl -sSk -H "Authorization: $` + was.Secret.Variable + `" ` + site.url("api", "/echo"))
	equal(t, "what the site heard", site.drain(), []string{"api /echo " + was.Secret.Value})
	hook.await("session.status_idled", was.Secret.Session)

	r.sessionOf(r.post("/v1/deployments/"+was.Deployment+"/run", nil)).untilIdle("end_turn")
	was.Export.Session = r.post(importPath+r.environment(), export).Get("id").Str
	r.goesOn(was.Export)
}

// unpackFixture gives the rig a copy of a fixture's data directory.
func (r *rig) unpackFixture(file string) (was record, export string) {
	r.t.Helper()
	r.env["WAKEFUL_DATABASE"] = ""
	archive, err := zip.OpenReader(file)
	must(r.t, err)
	defer archive.Close()
	for _, f := range archive.File {
		content, err := fs.ReadFile(archive, f.Name)
		must(r.t, err)
		switch f.Name {
		case "record.json":
			must(r.t, json.Unmarshal(content, &was))
		case "export.tar":
			export = string(content)
		default:
			writeFile(r.t, filepath.Join(r.data, strings.TrimPrefix(f.Name, "data/")), string(content))
		}
	}
	return was, export
}

// read returns the reply to a GET, whatever its status and type.
func (r *rig) read(path string) (status int, body string) {
	r.t.Helper()
	resp, err := r.raw(http.MethodGet, path, nil)
	must(r.t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	must(r.t, err)
	return resp.StatusCode, string(data)
}

func (r *rig) readsAs(was recordedRead) {
	r.t.Helper()
	status, body := r.as(was.Key).read(was.Path)
	switch {
	case status != was.Status:
		r.t.Errorf("GET %s gives %d, and gave %d: %.500s", was.Path, status, was.Status, body)
	case was.Text != "" && body != was.Text:
		r.t.Errorf("GET %s gives %.500q, and gave %.500q", was.Path, body, was.Text)
	case was.JSON != nil:
		for _, loss := range losses("", gjson.ParseBytes(was.JSON), gjson.Parse(body)) {
			r.t.Errorf("GET %s: %s", was.Path, loss)
		}
	}
}

// losses tells how a value differs from what it was. Objects may have gained fields.
func losses(path string, was, is gjson.Result) (found []string) {
	switch {
	case was.IsObject() && is.IsObject():
		fields := is.Map()
		for name, value := range was.ForEach {
			found = append(found, losses(path+"."+name.Str, value, fields[name.Str])...)
		}
	case was.IsArray() && is.IsArray():
		before, after := was.Array(), is.Array()
		if len(before) != len(after) {
			return []string{fmt.Sprintf("%s has %d items, and had %d", path, len(after), len(before))}
		}
		for i := range before {
			found = append(found, losses(fmt.Sprint(path, ".", i), before[i], after[i])...)
		}
	case !is.Exists():
		return []string{path + " is gone"}
	case was.Type != is.Type || was.String() != is.String():
		return []string{fmt.Sprintf("%s is %.200s, and was %.200s", path, is.Raw, was.Raw)}
	}
	return found
}

// goesOn plays a turn. The model service refuses it if the conversation is not
// the one that its old thinking was signed over.
func (r *rig) goesOn(turn recordedTurn) {
	r.t.Helper()
	r.t.Log("going on with", turn.Name)
	s := r.as(turn.Key).attach(turn.Session)
	s.send(turn.Send)
	events := s.untilIdle("end_turn")
	equal(r.t, "the errors", events.of("session.error").raw(), []string{})
	contains(r.t, events.answer(), turn.Answer)
	contains(r.t, r.told(), turn.Told)
}

func TestARecordAllowsOnlyAddedFields(t *testing.T) {
	t.Parallel()
	was := gjson.Parse(`{"a": [{"b": 1}], "c": null}`)
	for is, want := range map[string]string{
		`{"c": null, "a": [{"b": 1, "new": 2}]}`: "",
		`{"a": [{"b": "1"}], "c": null}`:         `.a.0.b is "1", and was 1`,
		`{"a": [{"b": 1}, {}], "c": null}`:       ".a has 2 items, and had 1",
		`{"a": [{"b": 1}]}`:                      ".c is gone",
	} {
		equal(t, "the losses in "+is, strings.Join(losses("", was, gjson.Parse(is)), "\n"), want)
	}
}
