package export

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/wakeful/wakeful/internal/format/blob"
	"github.com/wakeful/wakeful/internal/testing/apispec"
	"github.com/wakeful/wakeful/internal/testing/blobtest"
	"github.com/wakeful/wakeful/internal/testing/testsize"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// These bytes are in users' archives. Add to them; never change them.
const (
	manifestV1 = `{"format":"wakeful-session","version":1,"session_id":"sesn_1","event_id":"e9","workspace_behind":false,"title":null,"metadata":{}}`
	logV1      = `{"id":"e1","type":"log.created","time":"2026-01-01T00:00:00.000001Z","private":{"thread_id":"sthr_1","agent":{"id":"agent_1","version":1,"name":"a","model":{"id":"m","speed":"standard"},"tools":[{"type":"agent_toolset_20260401"}]},"resources":[{"type":"github_repository","id":"sesrsc_1","url":"https://git.example/a/b","mount_path":"/workspace/b"}]}}
{"id":"e2","type":"user.message","time":"2026-01-01T00:00:00.000002Z","body":{"content":[{"type":"text","text":"go"},{"type":"document","source":{"type":"text","media_type":"text/plain","data":"x"}}]}}
{"id":"e3","type":"agent.tool_use","time":"2026-01-01T00:00:00.000003Z","body":{"name":"bash","input":{},"evaluated_permission":"allow","evaluation":{"type":"always_allow"}},"private":{"id":"c"}}
{"id":"e4","type":"span.model_request_end","time":"2026-01-01T00:00:00.000004Z","body":{"model_request_start_id":"e0","is_error":false,"model_usage":{"input_tokens":1}}}
{"id":"e5","type":"agent.tool_result","time":"2026-01-01T00:00:00.000005Z","body":{"tool_use_id":"e3","content":[{"type":"search_result","source":"u","title":"t","content":[{"type":"text","text":"x"}],"citations":{"enabled":true}}],"is_error":false}}
{"id":"e6","type":"session.error","time":"2026-01-01T00:00:00.000006Z","body":{"error":{"type":"mcp_connection_failed_error","message":"m","retry_status":{"type":"retrying"},"mcp_server_name":"s"}}}
{"id":"e7","type":"session.updated","time":"2026-01-01T00:00:00.000007Z","body":{"title":"t","metadata":{"a":"b"},"budget":{"type":"limit","max_list_cost":{"currency":"USD","amount":"5"}}}}
{"id":"e8","type":"session.usage","time":"2026-01-01T00:00:00.000008Z","body":{"usage":{"input_tokens":1,"list_cost":{"currency":"USD","amount":"0"}},"budget":null}}
{"id":"e9","type":"session.status_idle","time":"2026-01-01T00:00:00.000009Z","body":{"stop_reason":{"type":"end_turn"},"stop_details":null}}
{"id":"e10","type":"session.error","time":"2026-01-01T00:00:00.000010Z","body":{"error":{"type":"media_rejected_error","message":"m","retry_status":{"type":"retrying"},"event_id":"e2","content_index":1}}}
`
	pageV1 = "\x01pf\x02a\x00\x00\x00\x02\x00\x00" // a file of one byte
)

type member struct{ name, data string }

// sample returns an archive's members, but for the digest.
func sample(manifest, log, page string) []member {
	members := []member{{"manifest.json", manifest}, {"log/000001.jsonl", log}}
	var last []blob.Hash
	for _, data := range []string{"x", page, "\x01r\x02\x02"} {
		b := blob.Blob{Links: last, Data: []byte(data)}
		members = append(members, member{"blobs/" + b.Hash().String(), string(b.Encode())})
		last = []blob.Hash{b.Hash()}
	}
	return append(members, member{"checkpoints.json", fmt.Sprintf(`[{"turn":1,"root":"%s"}]`, last[0])})
}

func pack(members []member) []byte {
	var out bytes.Buffer
	w, digest := tar.NewWriter(&out), sha256.New()
	add := func(m member) {
		_ = w.WriteHeader(&tar.Header{Name: m.name, Size: int64(len(m.data))}) // the reader would tell
		_, _ = w.Write([]byte(m.data))
	}
	for _, m := range members {
		add(m)
		if !strings.HasPrefix(m.name, "blobs/") {
			digest.Write([]byte(m.data))
		}
	}
	add(member{"digest", fmt.Sprintf("%x\n", digest.Sum(nil))})
	return out.Bytes()
}

type sink struct {
	blobs   blobtest.Store
	entries []session.Entry
	roots   []blob.Root
	outputs []member
}

func (s *sink) AddOutput(path string, _ time.Time, content io.Reader) error {
	data, err := io.ReadAll(content)
	s.outputs = append(s.outputs, member{path, string(data)})
	return err
}

// withOutput returns the members of version 2, with one output.
func withOutput(path, data string) []member {
	members := sample(strings.Replace(manifestV1, `"version":1`, `"version":2`, 1), logV1, pageV1)
	head := fmt.Sprintf(`{"path":%q,"created_at":"2026-01-01T00:00:00.000005Z"}`, path)
	return slices.Insert(members, len(members)-1, member{"outputs/000001.json", head}, member{"outputs/000001", data})
}

func TestVersionTwoOpens(t *testing.T) {
	whole := pack(withOutput("a/report", "its text"))
	if got, err := read(t, whole); err != nil || !slices.Equal(got.outputs, []member{{"a/report", "its text"}}) {
		t.Fatalf("the outputs are %v: %v", got.outputs, err)
	}
	at := bytes.Index(whole, []byte("its text"))
	for cause, data := range map[string][]byte{
		"do not match its digest": bytes.Replace(whole, []byte("its text"), []byte("our text"), 1),
		"is cut short":            whole[:at+1],
	} {
		if _, err := read(t, data); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func (s *sink) Add(e session.Entry) error           { s.entries = append(s.entries, e); return nil }
func (s *sink) Put(list []blob.Blob) error          { return s.blobs.Put(context.Background(), list) }
func (s *sink) Blob(h blob.Hash) (blob.Blob, error) { return s.blobs.Get(context.Background(), h) }
func (s *sink) Checkpoints(roots []blob.Root) error { s.roots = roots; return nil }

// read fails the test on any error that a client would not be shown.
func read(t *testing.T, data []byte) (*sink, error) {
	t.Helper()
	got := new(sink)
	r, err := Open(bytes.NewReader(data), 1<<20)
	if err == nil {
		err = r.Read(t.Context(), got)
	}
	if _, shown := errors.AsType[*wire.FieldError](err); err != nil && !shown {
		t.Fatalf("%v is not a refusal", err)
	}
	return got, err
}

func TestVersionOneOpens(t *testing.T) {
	plain := pack(sample(manifestV1, logV1, pageV1))
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	if _, err := w.Write(plain); errors.Join(err, w.Close()) != nil {
		t.Fatal(err)
	}
	for _, data := range [][]byte{plain, zipped.Bytes()} {
		if got, err := read(t, data); err != nil || len(got.entries) != 10 || len(got.roots) != 1 {
			t.Fatalf("%d entries, %d checkpoints, %v", len(got.entries), len(got.roots), err)
		}
	}
}

func TestNoCutOrFlippedByteChangesWhatIsRead(t *testing.T) {
	whole := pack(sample(manifestV1, logV1, pageV1))
	want, _ := read(t, whole)
	for at := 0; at < len(bytes.TrimRight(whole, "\x00")); at += testsize.Pick(29, 3) {
		if _, err := read(t, whole[:at]); err == nil {
			t.Fatalf("the first %d bytes were taken", at)
		}
		flipped := slices.Clone(whole)
		flipped[at] ^= 1
		if got, err := read(t, flipped); err == nil && (whole[at] > ' ' || !wire.Same(got.entries, want.entries)) { // only padding may change
			t.Fatalf("a change at byte %d was taken", at)
		}
	}
}

func TestABadArchiveIsRefusedWithItsCause(t *testing.T) {
	good := sample(manifestV1, logV1, pageV1)
	edit := func(old, with string) []member {
		members := slices.Clone(good)
		for i := range members {
			members[i].data = strings.Replace(members[i].data, old, with, 1)
		}
		return members
	}
	nested := func(n int) string { return `"input":{"a":` + strings.Repeat("[", n) + strings.Repeat("]", n) + "}" }
	longQueued := `{"id":"q","type":"input.queued","time":"2026-01-02T00:00:00Z","private":{"type":"user.message","body":{},"id":"` + strings.Repeat("x", 129) + `"}}`
	for cause, members := range map[string][]member{
		"not one within the outputs":        withOutput("../up", "x"),
		"holds a control character":         withOutput("a\nb", "x"),
		"its outputs are over the limit":    withOutput("large", strings.Repeat("x", 1<<20+1)),
		"version 3 of the format":           edit(`"version":1,"session_id"`, `"version":3,"new":1,"session_id"`),
		"not a session archive":             good[1:],
		"where log/000001.jsonl belongs":    slices.Delete(slices.Clone(good), 1, 2),
		"does not come before it":           slices.Delete(slices.Clone(good), 2, 3),
		"turn 1: no such blob":              slices.Delete(slices.Clone(good), 4, 5),
		`"../x" where checkpoints.json`:     slices.Insert(slices.Clone(good), 2, member{"../x", ""}),
		"larger than the limit of 2.125":    slices.Insert(slices.Clone(good), 2, member{"blobs/x", strings.Repeat("x", 3<<20)}),
		"a name that leads elsewhere":       sample(manifestV1, logV1, strings.Replace(pageV1, "a", ".", 1)),
		"out of order or of range":          edit(`"turn":1`, `"turn":-1`),
		`"session.deleted" is not an event`: edit("session.usage", "session.deleted"),
		"line 9: body: must be an object":   edit(`"body":{"stop_reason"`, `"private":{"stop_reason"`),
		"line 2: body.content":              edit(`"type":"document"`, `"type":"tool_use"`),
		"line 1: time: is in the future":    edit("2026-", "9026-"),
		"mount_path: must be a path in":     edit("/workspace/b", "/etc"),
		"must not hold a user or password":  edit("https://", "https://me:token@"),
		"private.agent.tools[0].type":       edit("agent_toolset_20260401", "other"),
		"private.id: exceeds the limit":     sample(manifestV1, logV1+longQueued, pageV1),
		"at most 64 levels":                 edit(`"input":{}`, nested(64)),
		"limit of 256 levels":               edit(`"input":{}`, nested(5000)),
		"of 500000 values":                  edit(`"content":[`, `"content":[`+strings.Repeat("{},", maxValues)),
	} {
		if _, err := read(t, pack(members)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %q", err, cause)
		}
	}
}

func FuzzStream(f *testing.F) {
	f.Add(pack(sample(manifestV1, strings.Split(logV1, "\n")[0], pageV1)))
	f.Fuzz(func(t *testing.T, data []byte) { _, _ = read(t, data) })
}

// The hashes are right here, so that the fuzzer gets past them.
func FuzzContents(f *testing.F) {
	spec, err := apispec.Load(f.Context())
	if err != nil {
		f.Fatal(err)
	}
	stream := httptest.NewRequest(http.MethodGet, "/v1/sessions/s/events/stream", nil)
	for entry := range strings.Lines(logV1) {
		f.Add(manifestV1, entry, pageV1)
	}
	f.Fuzz(func(t *testing.T, manifest, log, page string) {
		got, _ := read(t, pack(sample(manifest, log, page)))
		for _, e := range got.entries {
			e.ID = "sevt_1"
			if !e.Public() { // the store judges ids
				continue
			}
			if err := spec.Check(stream, http.StatusOK, e.Event()); err != nil {
				t.Fatalf("%s is not an event of the API: %v", e.Event(), err)
			}
		}
	})
}
