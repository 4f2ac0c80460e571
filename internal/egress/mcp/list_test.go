package mcp

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/testing/mcptest"
)

func TestList(t *testing.T) {
	eachKind(t, func(t *testing.T, options mcptest.Options) {
		options.PageSize = 2
		r := newRig(t, options)
		const schema = `{"type":"object","properties":{"z":{"maximum":18446744073709551615},"a":{}}}`
		long := strings.Repeat("n", 150)
		for _, name := range []string{"a_b", long, "a.b"} {
			r.remote.Tool(name, schema, mcptest.Echo)
		}
		listing := r.list()
		equal(t, namesOf(listing), "a.b a_b echo "+long)
		equal(t, listing.Tools[0].Description, "The tool a.b")
		equal(t, string(listing.Tools[0].InputSchema), schema)
		equal(t, len(listing.Dropped), 0)
		equal(t, r.count("tools/list"), 2)

		r.remote.SDK.RemoveTools(long, "a_b")
		equal(t, namesOf(r.list()), "a.b echo")
	})
}

func TestBadToolsAreDroppedAlone(t *testing.T) {
	options := canned("tools/list", `{"tools":[
		{"name":"z","description":5,"annotations":"x"}, null, 7,
		{"name":"twice","description":"first"}, {"name":"twice","description":"second"},
		{"name":"array","inputSchema":{"type":"array"}},
		{"name":"new\nline"},
		{"name":"header","inputSchema":{"properties":{"a":{"type":"array","x-mcp-header":"A"}}}},
		{"name":"large","inputSchema":{"title":"`+strings.Repeat("x", maxSchema)+`"}},
		{"name":"wordy","description":"x`+strings.Repeat("é", maxDescription)+`"}]}`)
	options.Stateless = true
	listing := newRig(t, options).list()
	equal(t, namesOf(listing), "twice wordy z")
	equal(t, listing.Tools[0].Description, "first")
	wordy := listing.Tools[1].Description
	equal(t, utf8.ValidString(wordy) && len(wordy) <= maxDescription+len("…"), true)
	equal(t, strings.Join(listing.Dropped, "\n"), `(no name): its name must be 1 to 512 bytes with no control character
array: its input schema does not describe an object
header: its input schema has an invalid x-mcp-header
large: its input schema is larger than 256 KiB
new line: its name must be 1 to 512 bytes with no control character
twice: an earlier tool has the same name`)
}

func TestListsEnd(t *testing.T) {
	for name, c := range map[string]struct {
		perPage, padding int
		next             func(page int64) int64
		tools            int
		dropped          string
	}{
		"loop":  {1, 0, func(page int64) int64 { return (page + 1) % 3 }, 3, ""},
		"pages": {1, 0, func(page int64) int64 { return page + 1 }, maxPages, "more than 200 pages"},
		"tools": {300, 0, func(page int64) int64 { return page + 1 }, maxTools, "more than 2000 tools"},
		"bytes": {1, 6 << 20, func(page int64) int64 { return page + 1 }, 3, "larger than 16 MiB"},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, mcptest.Options{Wrap: intercept("tools/list", func(w http.ResponseWriter, _ *http.Request, msg gjson.Result) {
				page := msg.Get("params.cursor").Int()
				var tools []string
				for i := range c.perPage {
					tools = append(tools, fmt.Sprintf(`{"name":"t%d-%d","title":"%s"}`, page, i, strings.Repeat("x", c.padding)))
				}
				reply(w, msg, fmt.Sprintf(`{"nextCursor":"%d","tools":[%s]}`, c.next(page), strings.Join(tools, ",")))
			})})
			r.pool.limits.connect = time.Minute
			listing := r.list()
			equal(t, len(listing.Tools), c.tools)
			_, reason, _ := strings.Cut(strings.Join(listing.Dropped, ""), "(the remaining tools): the list ")
			equal(t, len(listing.Dropped), min(len(c.dropped), 1))
			equal(t, strings.HasSuffix(reason, c.dropped), true)
		})
	}
}

func TestListRefused(t *testing.T) {
	r := newRig(t, mcptest.Options{Wrap: intercept("tools/list", func(w http.ResponseWriter, _ *http.Request, msg gjson.Result) {
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"not today"}}`, msg.Get("id").Raw)
	})})
	_, err := r.pool.List(t.Context(), r.server)
	failsWith(t, err, Error{Message: "MCP error -32601: not today"})

	r.remote.SDK.RemoveTools("echo") // so that it claims no tools
	equal(t, len(r.list().Tools), 0)
}

func TestSlowList(t *testing.T) {
	t.Parallel()
	r := newRig(t, mcptest.Options{Wrap: intercept("tools/list", func(_ http.ResponseWriter, r *http.Request, _ gjson.Result) { <-r.Context().Done() })})
	r.pool.limits.connect = time.Second
	_, err := r.pool.List(t.Context(), r.server)
	failsWith(t, err, Error{Message: "did not answer within 1s"})
}
