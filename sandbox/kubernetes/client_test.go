package kubernetes

import (
	"crypto/ed25519"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/client-go/rest"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("got %q, want %q in it", text, part)
		}
	}
}

func fails(t *testing.T, err error, words ...string) {
	t.Helper()
	contains(t, fmt.Sprint(err), words...)
}

func newKey() ed25519.PrivateKey { return ed25519.NewKeyFromSeed(newSeed()) }

func pemOf(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func write(t *testing.T, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.WriteFile(path, []byte(content), 0o600))
	return path
}

// plainClient talks to a test server that needs no login.
func plainClient(t *testing.T, url string) *client {
	t.Helper()
	c, err := newClient(&rest.Config{Host: url}, "test")
	must(t, err)
	return c
}

func TestRequestsAreRepeatedOnlyWhileTheServerIsBusy(t *testing.T) {
	statuses := make(chan int, 10)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Location", "/elsewhere")
		w.WriteHeader(<-statuses)
	}))
	defer server.Close()
	c := plainClient(t, server.URL)
	c.backoff = time.Millisecond
	for _, replies := range [][]int{{200}, {503, 429, 200}, {403}, {401, 401}, {307}, append(slices.Repeat([]int{500}, 9), 200), {502}} {
		c.retryLimit = time.Minute
		if replies[0] == 502 {
			c.retryLimit = 0
		}
		for _, status := range replies {
			statuses <- status
		}
		err := c.call(t.Context(), http.MethodGet, c.pods(), nil, nil)
		if last := replies[len(replies)-1]; len(statuses) > 0 || (err == nil) != (last == 200) || err != nil && !refused(err, last) {
			t.Fatalf("%v left %d replies unused, and gave %v", replies, len(statuses), err)
		}
	}
}

func TestAPodWaitsForRoomInTheQuota(t *testing.T) {
	statuses := make(chan int, 3)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Method == http.MethodPost {
			w.WriteHeader(<-statuses)
		}
		fmt.Fprint(w, `{"message":"exceeded quota: pods","metadata":{"uid":"ours"}}`)
	}))
	defer server.Close()
	p := &Provider{api: plainClient(t, server.URL)}
	statuses <- http.StatusForbidden
	_, err := p.submit(t.Context(), "sbx_1", nil)
	fails(t, err, "exceeded quota")

	p.cfg.StartTimeout = time.Minute
	p.api.backoff = time.Millisecond
	statuses <- http.StatusConflict
	statuses <- http.StatusForbidden
	statuses <- http.StatusCreated
	created, err := p.submit(t.Context(), "sbx_1", nil)
	must(t, err)
	contains(t, created.Metadata.UID, "ours")
}

func TestOnlyAWaitThatTimeCannotMendIsGivenUp(t *testing.T) {
	for waiting, want := range map[string]bool{
		`"ErrImagePull", "message": "python:9: not found"`:              true,
		`"ImagePullBackOff", "message": "Back-off: pull access denied"`: true,
		`"InvalidImageName"`: true,
		`"ErrImagePull", "message": "429 Too Many Requests"`:             false,
		`"ImagePullBackOff", "message": "Back-off pulling image"`:        false,
		`"CreateContainerError", "message": "context deadline exceeded"`: false,
	} {
		var p pod
		must(t, json.Unmarshal([]byte(`{"status": {"containerStatuses": [{"state": {"waiting": {"reason": `+waiting+`}}}]}}`), &p))
		if p.stuck() != want {
			t.Errorf("%s: stuck is %v", waiting, !want)
		}
	}
}

func TestAWatchThatEndsIsTakenUpAgain(t *testing.T) {
	replies := []string{
		`{"type":"ERROR","object":{"kind":"Status","status":"Failure","code":410}}`,
		`{"metadata":{"resourceVersion":"7"},"items":[{"metadata":{"uid":"ours"},"status":{"phase":"Running"}}]}`,
		`{"type":"MODIFIED","object":{"metadata":{"uid":"ours"},"status":{"phase":"Failed"}}} {"type":"MODI`,
		`{"metadata":{"resourceVersion":"9"},"items":[{"metadata":{"uid":"its successor"},"status":{"phase":"Pending"}}]}`,
	}
	versions := make(chan string, len(replies))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		versions <- r.FormValue("resourceVersion")
		fmt.Fprint(w, replies[len(versions)-1])
	}))
	defer server.Close()
	var phases []string
	must(t, plainClient(t, server.URL).await(t.Context(), &pod{Metadata: metadata{UID: "ours", ResourceVersion: "1"}}, func(p *pod) bool {
		if p != nil {
			phases = append(phases, p.Status.Phase)
		}
		return p == nil
	}))
	if got := fmt.Sprintf("%q", append(phases, <-versions, <-versions, <-versions)); got != `["" "Running" "Failed" "1" "" "7"]` {
		t.Errorf("the phases, and the versions asked for: %s", got)
	}
}
