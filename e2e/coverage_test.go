//go:build linux

package e2e

import (
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/server/api"
)

// mayBeUnsupported must not grow.
var mayBeUnsupported = regexp.MustCompile(`^/v1/(tunnels|organizations/tunnels)\b`)

// successes holds a way to succeed for each route whose row in routeTable is a refusal.
var successes = map[string]func(c *rig, objects map[string]string){
	"DELETE /v1/sessions/{id}/resources/{resource}": func(c *rig, objects map[string]string) {
		path := "/v1/sessions/" + objects["lender"] + "/resources"
		c.do("DELETE "+path+"/"+c.create(path, mounted(objects["file"], "in")), nil)
	},
	"POST /v1/sessions/{id}/threads/{thread}/archive": func(c *rig, objects map[string]string) {
		lead := c.agent("lead", obj{"model": "scripted/lead", "multiagent": obj{"type": "coordinator", "agents": list{c.agent("helper", obj{"model": "scripted"})}}})
		s := c.attach(c.create("/v1/sessions", obj{"agent": lead, "environment_id": objects["environment"]}))
		s.turn("go")
		_, path := s.newestThread()
		c.post(path+"/archive", nil)
	},
	"POST /v1/environments/{id}/work/{work}/heartbeat": func(c *rig, objects map[string]string) {
		path, holder := c.take(objects["hosted"])
		holder.post(path+"/heartbeat", nil)
	},
	"POST /v1/memory_stores/{id}/memory_versions/{version}/redact": func(c *rig, objects map[string]string) {
		path := "/v1/memory_stores/" + objects["store"]
		first := c.post(path+"/memories", obj{"path": "/redacted", "content": "old"})
		c.post(path+"/memories/"+first.Get("id").Str, obj{"content": "new"})
		c.post(path+"/memory_versions/"+first.Get("memory_version_id").Str+"/redact", nil)
	},
}

// A tally notes the operations that succeed.
type tally struct {
	http.RoundTripper
	served sync.Map
}

func (c *tally) RoundTrip(req *http.Request) (*http.Response, error) {
	resp, err := c.RoundTripper.RoundTrip(req)
	if err == nil && resp.StatusCode == http.StatusOK {
		c.served.Store(spec.Operation(req), true)
	}
	return resp, err
}

func TestEveryOperationIsServedOrRefused(t *testing.T) {
	t.Parallel()
	w := busyTenants(t, 1)[0]
	count := &tally{RoundTripper: w.keys[admin].http.Transport}
	w.keys[admin].http.Transport = count
	routes := http.NewServeMux()
	for _, pattern := range api.Routes() {
		routes.Handle(pattern, http.NotFoundHandler())
	}
	operations := spec.Operations()
	equal(t, "the operations in this version of the file", len(operations), 133)
	for _, operation := range operations {
		t.Run(operation, func(t *testing.T) {
			c := w.keys[admin].as(w.keys[admin].key)
			c.t = t
			request := regexp.MustCompile(`\{\w+\}`).ReplaceAllString(operation, "x")
			method, path, _ := strings.Cut(request, " ")
			if mayBeUnsupported.MatchString(path) {
				c.refuses(400, "--allow-private", request, nil)
				return
			}
			_, pattern := routes.Handler(httptest.NewRequest(method, path, nil))
			if _, ok := routeTable[pattern]; !ok {
				t.Fatal("no route serves it")
			}
			count.served.Clear()
			if x := newTrial(t, pattern); x.refusal != "" {
				successes[pattern](c, w.objects)
			} else {
				objects := w.objects
				if method != http.MethodGet {
					objects = w.with(t, x.names()...)
					count.served.Clear()
				}
				_, query, _ := strings.Cut(path, "?")
				x.served(x.ask(c, objects, query))
			}
			if _, ok := count.served.Load(operation); !ok {
				t.Error("no request for it succeeded")
			}
		})
	}
}
