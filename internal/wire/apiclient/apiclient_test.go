package apiclient

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
)

// serve returns a client of handler, and a count of the requests that handler got.
func serve(t *testing.T, handler http.HandlerFunc) (Client, *atomic.Int32) {
	requests := new(atomic.Int32)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		requests.Add(1)
		handler(w, r)
	}))
	t.Cleanup(server.Close)
	return New(server.URL+"/prefix/", Header("X-Api-Key", "key")), requests
}

func TestRetries(t *testing.T) {
	for _, c := range []struct {
		status      int
		shouldRetry string
		option      Option
		want        int32
	}{
		{status: 400, want: 1},
		{status: 400, shouldRetry: "true", want: 3},
		{status: 408, want: 3},
		{status: 409, want: 3},
		{status: 409, shouldRetry: "false", want: 1},
		{status: 429, want: 3},
		{status: 503, want: 3},
		{status: 503, option: NoRetries(), want: 1},
		{status: 503, option: Body("text/plain", strings.NewReader(`{"a":1}`)), want: 1},
	} {
		client, requests := serve(t, func(w http.ResponseWriter, r *http.Request) {
			if body, _ := io.ReadAll(r.Body); string(body) != `{"a":1}` {
				t.Errorf("an attempt sent %q", body)
			}
			w.Header().Set("Retry-After", "0")
			w.Header().Set("X-Should-Retry", c.shouldRetry)
			w.WriteHeader(c.status)
		})
		var options []Option
		if c.option != nil {
			options = append(options, c.option)
		}
		err := client.Post(t.Context(), "v1/things", map[string]int{"a": 1}, nil, options...)
		if Status(err) != c.status || requests.Load() != c.want {
			t.Errorf("%+v: %d requests, and %v", c, requests.Load(), err)
		}
	}
}

func TestReplyThatIsCutIsAskedForAgain(t *testing.T) {
	var answered atomic.Bool
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if !answered.Swap(true) {
			w.Header().Set("Content-Length", "1000")
		}
		fmt.Fprintf(w, `{"path":%q,"key":%q}`, r.URL.RequestURI(), r.Header.Get("X-Api-Key"))
	})
	var got struct{ Path, Key string }
	if err := client.Get(t.Context(), "v1/things?limit=1", &got); err != nil || got.Path != "/prefix/v1/things?limit=1" || got.Key != "key" {
		t.Fatal(got, err)
	}
}

func TestErrors(t *testing.T) {
	client, requests := serve(t, func(w http.ResponseWriter, r *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		fmt.Fprint(w, r.URL.Query().Get("body"))
	})
	fail := func(body string) error { return client.Get(t.Context(), "v1/things?body="+url.QueryEscape(body), nil) }

	ours, _ := errors.AsType[*Error](fail(`{"error":{"type":"not_found_error","message":"gone","details":{"error_code":"why"}}}`))
	if ours == nil || ours.Type != "not_found_error" || ours.Message != "gone" || ours.Code != "why" {
		t.Errorf("the API's error is %#v", ours)
	}
	if err := fail("no backend\n"); Status(err) != http.StatusNotFound || err.Error() != "the server answered 404: no backend" {
		t.Errorf("a proxy's error is %v", err)
	}
	for _, id := range []string{"..", "%2e%2E", "."} {
		if err := client.Delete(t.Context(), "v1/things/"+id); err == nil || requests.Load() != 2 {
			t.Errorf("the id %s was sent: %v", id, err)
		}
	}
}

func TestStream(t *testing.T) {
	client, _ := serve(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path != "/prefix/v1/sessions/s/events/stream" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprint(w, "event: ping\ndata: {}\n\n: hello\n\nevent: a\ndata: {\"id\":\"1\"}\n\nevent: b\ndata: {\"id\":\"2\"}\n\n",
			"event: error\ndata: {\"error\":{\"message\":\"broken\"}}\n\nevent: c\ndata: {\"id\":\"3\"}\n\n")
	})
	stream := client.StreamEvents(t.Context(), "s", nil)
	defer stream.Close()
	var ids []string
	for stream.Next() {
		ids = append(ids, stream.Current().Get("id").Str)
	}
	if failure, _ := errors.AsType[*Error](stream.Err()); !slices.Equal(ids, []string{"1", "2"}) || failure == nil || failure.Message != "broken" {
		t.Errorf("got %q and %v", ids, stream.Err())
	}

	missing := client.StreamEvents(t.Context(), "other", nil)
	defer missing.Close()
	if missing.Next() || Status(missing.Err()) != http.StatusNotFound {
		t.Errorf("a missing session gives %v", missing.Err())
	}
}
