//go:build linux

package e2e

import (
	"encoding/pem"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/server/api"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/wire/ids"
)

// A tenant is a workspace with a key of each rank and an object of each kind.
type tenant struct {
	keys    [operator + 1]*rig
	outside string            // the URL of a server that its objects may name
	objects map[string]string // the ids that a row's $names stand for
	ids     []string          // of all that it has
}

// newTenant makes a workspace with two of whatever can be listed.
func newTenant(r *rig, outside string) *tenant {
	r.t.Helper()
	workspace := ids.New("team")
	w := &tenant{outside: outside, objects: map[string]string{"workspace": workspace}, ids: []string{workspace}}
	w.keys[operator] = r
	for rank, role := range []string{"read-only", "member", "admin"} {
		var id string
		w.keys[rank], id = r.newKey(obj{"workspace": workspace, "role": role})
		w.ids = append(w.ids, id)
	}
	for range 2 {
		w.objects = w.with(r.t, "key", "unused", "environment", "agent", "vault", "credential", "credential", "session", "lender", "hosted", "work", "work",
			"file", "skill", "version", "store", "memory", "change", "preview")
	}
	w.keys[admin].post("/v1/agents/"+w.objects["agent"], obj{"name": "b"})
	return w
}

// busyTenants returns a new server's, which also have the objects which reach outside by themselves.
func busyTenants(t *testing.T, n int) (tenants []*tenant) {
	t.Helper()
	outside := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.URL.Path != "/hook" {
			http.NotFound(w, req)
		}
	}))
	t.Cleanup(outside.Close)
	r := newRig(t)
	r.env["WAKEFUL_ANTHROPIC_API_KEY"], r.env["SSL_CERT_FILE"] = "", filepath.Join(r.home, "roots.pem")
	writeFile(t, r.env["SSL_CERT_FILE"], string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: outside.Certificate().Raw})))
	lead := filepath.Join(r.home, "lead.yaml")
	writeFile(t, lead, "turns: [{steps: [{call: create_agent, input: {agent_name: helper, message: hello}}, {say: Sent.}]}]")
	slow := filepath.Join(r.home, "slow.yaml")
	writeFile(t, slow, "turns: [{steps: [{wait: 5m, say: Done.}]}]")
	r.serve("--allow-private", outside.Listener.Addr().String(), "--scripted-delay", "0", "--script", lead, "--script", slow)
	for range n {
		w := newTenant(r, outside.URL)
		w.objects = w.with(t, "deployment", "run", "deployment", "run", "webhook", "delivery", "delivery", "dream", "dream")
		tenants = append(tenants, w)
	}
	return tenants
}

// with returns the tenant's objects, with new ones under these names.
func (w *tenant) with(t *testing.T, names ...string) map[string]string {
	t.Helper()
	c, objects := w.keys[admin].as(w.keys[admin].key), maps.Clone(w.objects)
	c.t = t
	for _, name := range names {
		path, body := w.recipe(name, objects)
		var made gjson.Result
		switch field, _ := body["form"].(string); {
		case path == "":
			continue
		case field != "":
			made = c.postForm(path, skillPart(field))
		default:
			made = c.post(path, body)
		}
		objects[name] = made.Get("id").Str
		w.ids = append(w.ids, objects[name])
		switch name {
		case "session":
			objects["thread"] = store.ThreadID(objects[name])
		case "change":
			objects[name] = made.Get("memory_version_id").Str
			w.ids = append(w.ids, objects[name])
		case "dream": // which must not change while the test looks at it
			c.awaitArchived(c.post(dreamsPath+"/"+objects[name]+"/cancel", nil))
		case "run":
			eventually(t, "the run's turn", func() bool { return c.get("/v1/sessions/"+made.Get("session_id").Str).Get("status").Str == "idle" })
		case "delivery": // which comes of a deletion
			c.do("DELETE /v1/memory_stores/"+objects[name], nil)
			eventually(t, "the delivery", func() bool { return len(c.all(deliveriesOf(objects["webhook"])+"?state=pending")) == 0 })
			objects[name] = c.get(deliveriesOf(objects["webhook"])).Get("data.0.id").Str
			w.ids = append(w.ids, objects[name])
		case "work": // which comes with its session
			objects[name] = c.get("/v1/environments/" + objects["hosted"] + "/work").Get("data.0.id").Str
			w.ids = append(w.ids, objects[name])
		}
		for _, id := range made.Get("resources.#.id").Array() {
			objects["resource"] = id.Str
			w.ids = append(w.ids, id.Str)
		}
	}
	return objects
}

// recipe returns the request that makes an object, unless it comes with another.
func (w *tenant) recipe(name string, objects map[string]string) (path string, body obj) {
	switch name {
	case "key":
		return keysPath, obj{}
	case "environment", "unused":
		return "/v1/environments", obj{"name": "e"}
	case "hosted":
		return "/v1/environments", obj{"name": "e", "config": selfHosted["config"]}
	case "work":
		return "/v1/sessions", obj{"agent": objects["agent"], "environment_id": objects["hosted"]}
	case "lender":
		return "/v1/sessions", obj{"agent": objects["agent"], "environment_id": objects["environment"]}
	case "preview":
		return "/wakeful/v1/sessions/" + objects["session"] + "/hands/main/previews", obj{"port": 3000}
	case "agent":
		agent := withMCP("one", w.outside+"/one", "two", w.outside+"/two")
		agent["name"] = "a"
		agent["model"] = "scripted"
		return "/v1/agents", agent
	case "file":
		return "/v1/files", obj{"form": "file"}
	case "skill":
		return "/v1/skills", obj{"form": "files"}
	case "version":
		return "/v1/skills/" + objects["skill"] + "/versions", obj{"form": "files"}
	case "deployment":
		return "/v1/deployments", obj{"name": "d", "agent": objects["agent"], "environment_id": objects["environment"], "initial_events": list{message("hello")}}
	case "run":
		return "/v1/deployments/" + objects["deployment"] + "/run", obj{}
	case "dream":
		return dreamsPath, dreamOf(objects["store"], objects["lender"], obj{"model": "scripted/slow"})
	case "webhook":
		return webhooksPath, obj{"url": w.outside + "/hook", "enabled_events": list{"memory_store.deleted"}}
	case "store", "delivery":
		return "/v1/memory_stores", obj{"name": "m"}
	case "memory", "change":
		return "/v1/memory_stores/" + objects["store"] + "/memories", obj{"path": "/" + name, "content": ""}
	case "vault":
		return "/v1/vaults", obj{"display_name": "v"}
	case "credential":
		return "/v1/vaults/" + objects["vault"] + "/credentials",
			obj{"auth": obj{"type": "mcp_oauth", "mcp_server_url": w.outside + "/" + ids.New("mcp"), "access_token": "a-stored-token"}}
	case "session":
		repository := func(name string) obj {
			return obj{"type": "github_repository", "url": w.outside + "/team/" + name, "authorization_token": "a-stored-token"}
		}
		return "/v1/sessions", obj{
			"agent": objects["agent"], "environment_id": objects["environment"], "vault_ids": list{objects["vault"]},
			"resources": list{repository("one"), repository("two")},
		}
	}
	return "", nil
}

func skillPart(field string) [3]string { return [3]string{field, "SKILL.md", manifest("tables")} }

var ticking = regexp.MustCompile(`"duration_seconds":[\d.]+`)

// state returns all that the tenant's lists show.
func (w *tenant) state() (state []string) {
	for _, pattern := range slices.Sorted(maps.Keys(routeTable)) {
		if row := routeTable[pattern]; row.paged || row.path == "/wakeful/v1/sessions/$session/previews" {
			state = append(state, ticking.ReplaceAllString(w.keys[admin].get(withIDs(row.path, w.objects)).Raw, ""))
		}
	}
	return state
}

func withIDs(text string, objects map[string]string) string {
	return os.Expand(text, func(name string) string { return objects[name] })
}

type routeReply struct {
	status int
	body   string // empty for a stream
}

func (a routeReply) get(path string) string { return gjson.Get(a.body, path).Str }

// A routeTrial puts one route to the test.
type routeTrial struct {
	row
	t       *testing.T
	method  string
	attempt int // part of the Idempotency-Key
}

func newTrial(t *testing.T, pattern string) routeTrial {
	t.Helper()
	x := routeTrial{row: routeTable[pattern], t: t, method: strings.Fields(pattern)[0]}
	mux := http.NewServeMux()
	mux.Handle(pattern, http.NotFoundHandler())
	_, matched := mux.Handler(httptest.NewRequest(x.method, x.path, nil))
	equal(t, "the route of the row's path", matched, pattern)
	return x
}

// ask sends the row's request about these objects, under an Idempotency-Key
// that every workspace shares.
func (x routeTrial) ask(c *rig, objects map[string]string, query string) routeReply {
	x.t.Helper()
	sent := withIDs(x.body, objects)
	if x.archive {
		sent = objects["archive"]
	} else if x.form != "" {
		sent, _ = form(skillPart(x.form))
	}
	req, err := http.NewRequestWithContext(x.t.Context(), x.method, c.url+withIDs(x.path, objects), strings.NewReader(sent))
	must(x.t, err)
	req.URL.RawQuery = strings.Trim(req.URL.RawQuery+"&"+query, "&")
	req.Header.Set("X-Api-Key", c.key)
	if x.form != "" {
		req.Header.Set("Content-Type", formType)
	}
	if !x.keys && !x.secret {
		req.Header.Set("Idempotency-Key", fmt.Sprint(x.t.Name(), x.attempt))
	}
	resp, err := c.http.Do(req)
	must(x.t, err)
	defer resp.Body.Close()
	equal(x.t, "that a stored reply was replayed", resp.Header.Get("Idempotent-Replayed") == "true", false)
	if resp.Header.Get("Content-Type") == "text/event-stream" {
		return routeReply{status: resp.StatusCode}
	}
	body, err := io.ReadAll(resp.Body)
	must(x.t, err)
	return routeReply{resp.StatusCode, string(body)}
}

func (x routeTrial) served(got routeReply) {
	x.t.Helper()
	if x.refusal != "" {
		x.refused(got, http.StatusBadRequest, "invalid_request_error")
		contains(x.t, got.body, x.refusal)
	} else if got.status != http.StatusOK {
		x.t.Fatalf("got %v, want a 200", got)
	}
}

func (x routeTrial) refused(got routeReply, status int, errorType string) {
	x.t.Helper()
	if got.status != status || got.get("error.type") != errorType {
		x.t.Fatalf("got %v, want a %d %s", got, status, errorType)
	}
}

// names returns the objects that the request refers to.
func (x routeTrial) names() (names []string) {
	os.Expand(x.path+" "+x.body, func(name string) string {
		names = append(names, name)
		return ""
	})
	return names
}

// hidden checks that to this key, some of the owner's objects are just like
// ones that never were, when the others that the request names are as given.
func (x routeTrial) hidden(c *rig, owner *tenant, others map[string]string, names ...string) {
	x.t.Helper()
	foreign, missing := maps.Clone(others), maps.Clone(others)
	for _, name := range names {
		foreign[name] = owner.objects[name]
		missing[name] = owner.objects[name] + "-never"
	}
	got, want := x.ask(c, foreign, ""), x.ask(c, missing, "")
	x.refused(got, http.StatusNotFound, "not_found_error")
	equal(x.t, fmt.Sprint("the refusal of a foreign ", names), got.get("error.message"), strings.ReplaceAll(want.get("error.message"), "-never", ""))
}

// keepsOut tries the owner's objects with the keys of other workspaces.
func (x routeTrial) keepsOut(owner, stranger *tenant) {
	x.t.Helper()
	outsiders := []*rig{stranger.keys[x.needs], stranger.keys[admin]}
	if !x.keys {
		outsiders = append(outsiders, stranger.keys[operator])
	}
	for _, c := range outsiders {
		if names := x.names(); names != nil {
			x.hidden(c, owner, stranger.objects, names...)
		} else if x.method == http.MethodGet {
			got := x.ask(c, nil, "")
			x.served(got)
			lacks(x.t, got.body, owner.ids...)
		}
	}
	for _, name := range x.names() {
		x.hidden(stranger.keys[admin], owner, stranger.objects, name)
	}
	if !x.paged {
		return
	}
	cursor := x.ask(owner.keys[x.needs], owner.objects, "limit=1").get("next_page")
	equal(x.t, "that the list has a second page", cursor != "", true)
	x.served(x.ask(owner.keys[x.needs], owner.objects, "page="+cursor))
	for _, c := range outsiders {
		for _, objects := range []map[string]string{owner.objects, stranger.objects} {
			lacks(x.t, gjson.Get(x.ask(c, objects, "page="+cursor).body, "data").Raw, owner.ids...)
			if x.names() != nil {
				equal(x.t, "that a foreign cursor is taken", x.ask(c, objects, "page="+cursor).status == http.StatusOK, false)
			}
		}
	}
}

// repeats sends the request that the owner has just made, with the same
// Idempotency-Key, from another workspace.
func (x routeTrial) repeats(stranger *tenant, objects map[string]string, first routeReply) {
	x.t.Helper()
	got := x.ask(stranger.keys[admin], objects, "")
	if x.names() != nil {
		x.refused(got, http.StatusNotFound, "not_found_error")
	} else if x.method == http.MethodPost && x.refusal == "" {
		x.served(got)
		lacks(x.t, got.body, first.get("id"))
	}
}

// refuses tries the keys that may not use the route on the owner's objects.
func (x routeTrial) refuses(owner, stranger *tenant) {
	x.refused(x.ask(owner.keys[admin].as(""), owner.objects, ""), http.StatusUnauthorized, "authentication_error")
	for _, c := range owner.keys[:x.needs] {
		x.refused(x.ask(c, owner.objects, ""), http.StatusForbidden, "permission_error")
	}
	if x.needs < operator {
		x.keepsOut(owner, stranger)
	}
}

// serves tries the keys that may. What a request can change is made anew for it.
func (x routeTrial) serves(owner, stranger *tenant) {
	for rank := x.needs; rank <= admin || rank == operator && x.keys; rank++ {
		objects := owner.objects
		if x.method != http.MethodGet {
			objects = owner.with(x.t, x.names()...)
		}
		x.attempt = int(rank)
		got := x.ask(owner.keys[rank], objects, "")
		x.served(got)
		if rank < operator {
			x.repeats(stranger, objects, got)
		}
	}
}

func TestNoKeyReachesAnotherWorkspace(t *testing.T) {
	t.Parallel()
	tenants := busyTenants(t, 2)
	owner, stranger := tenants[0], tenants[1]
	s := owner.keys[admin].attach(owner.objects["session"])
	s.turn("hello") // for events, and an audit of its MCP servers
	owner.objects["archive"] = s.export()
	stranger.objects["archive"] = owner.objects["archive"]

	// All refusals come first, so that one look shows that none changed anything.
	before := owner.state()
	for _, pattern := range api.Routes() {
		t.Run("refuses "+pattern, func(t *testing.T) {
			_, ok := routeTable[pattern]
			_, _, hasMethod := strings.Cut(pattern, " ")
			switch {
			case !ok && !hasMethod:
				servesNothing(t, owner, pattern, http.MethodGet, http.MethodPost, http.MethodDelete)
			case !ok:
				t.Fatal("the route has no row in routeTable")
			default:
				newTrial(t, pattern).refuses(owner, stranger)
			}
		})
	}
	equal(t, "the workspace after the refusals", owner.state(), before)

	for _, pattern := range slices.Sorted(maps.Keys(routeTable)) {
		equal(t, "that there is a route "+pattern, slices.Contains(api.Routes(), pattern), true)
		t.Run("serves "+pattern, func(t *testing.T) { newTrial(t, pattern).serves(owner, stranger) })
	}
}

// servesNothing checks a pattern that is there only to explain a refusal.
func servesNothing(t *testing.T, owner *tenant, path string, methods ...string) {
	t.Helper()
	for _, method := range methods {
		x := routeTrial{row: row{path: path, refusal: "not supported"}, t: t, method: method}
		x.refused(x.ask(owner.keys[admin].as(""), owner.objects, ""), http.StatusUnauthorized, "authentication_error")
		got := x.ask(owner.keys[admin], owner.objects, "")
		if path == "/" {
			x.refused(got, http.StatusNotFound, "not_found_error")
		} else {
			x.served(got)
		}
	}
}

// These parameters name objects too, but in ways that a row cannot say.
func TestFiltersStayInTheirWorkspace(t *testing.T) {
	t.Parallel()
	r := start(t)
	owner, stranger := newTenant(r, "https://unused.example"), newTenant(r, "https://unused.example")

	byAgent := "/v1/sessions?agent_id=" + owner.objects["agent"]
	equal(t, "the owner's sessions", owner.keys[admin].all(byAgent + "&order=asc").ids()[:2], []string{owner.objects["session"], owner.objects["lender"]})
	equal(t, "a stranger's", stranger.keys[admin].all(byAgent).ids(), []string{})

	byWorkspace := keysPath + "?workspace=" + owner.objects["workspace"]
	equal(t, "the keys that the operator lists", r.all(byWorkspace).ids(), owner.keys[admin].all(keysPath).ids())
	stranger.keys[admin].refuses(404, "no workspace", "GET "+byWorkspace, nil)

	// An admin of the operator's workspace is no operator.
	deputy, _ := r.newKey(obj{"role": "admin"})
	deputy.refuses(404, "no workspace", "GET "+byWorkspace, nil)
	deputy.refuses(403, "cannot be revoked", "POST "+keysPath+"/first/revoke", nil)
	lacks(t, deputy.get(keysPath).Raw, owner.ids...)
}
