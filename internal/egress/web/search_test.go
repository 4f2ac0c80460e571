package web

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

const modelKey = "model-key-0123456789"

func must(s Searcher, err error) Searcher {
	if err != nil {
		panic(err)
	}
	return s
}

func viaSearXNG() Searcher   { return must(SearXNG("http://searx.example/")) }
func viaAnthropic() Searcher { return must(Anthropic(modelKey, "http://models.example/v1/", nil)) }

func (s *site) search(backEnd Searcher, query string) sandbox.Result {
	return Search(context.Background(), backEnd, s.with(map[string]any{"query": query}))
}

func (s *site) configure(t *testing.T, settings string) {
	t.Helper()
	s.Config = session.ToolConfig{}
	if err := wire.Decode([]byte(`{"name":"web_search",`+settings+`}`), &s.Config); err != nil {
		t.Fatal(err)
	}
}

// eachBackEnd runs test against back ends that find these pages.
func eachBackEnd(t *testing.T, pages []standin.Page, test func(*testing.T, *site, Searcher)) {
	t.Run("SearXNG", func(t *testing.T) {
		test(t, newSite(t, standin.SearXNG{Pages: pages}.ServeHTTP), viaSearXNG())
	})
	for _, pause := range []bool{false, true} {
		t.Run(fmt.Sprint("Anthropic, pause ", pause), func(t *testing.T) {
			test(t, newSite(t, standin.WebSearch{Key: modelKey, Pages: pages, Pause: pause}.ServeHTTP), viaAnthropic())
		})
	}
}

func TestResults(t *testing.T) {
	eachBackEnd(t, []standin.Page{
		{Title: "One\nline", URL: "https://a.example/x?y=1", Date: "2030-01-31", Text: "The key is " + secret + "."},
		{Title: "Not the web", URL: "magnet:?xt=1"},
		{URL: "https://B.example/" + url.PathEscape(secret)},
		{Title: "Again", URL: "https://A.example/x?y=1"},
		{Title: strings.Repeat("x", maxTitle-5) + secret, URL: "https://c.example"},
	}, func(t *testing.T, s *site, backEnd Searcher) {
		wantText(t, s.search(backEnd, "keys"), "1. One line\nURL: https://a.example/x?y=1\nDate: 2030-01-31\nThe key is PLACEHOLDER.\n\n"+
			"2. (no title)\nURL: https://b.example/PLACEHOLDER\n\n"+
			"3. "+strings.Repeat("x", maxTitle-5)+"PLACE …\nURL: https://c.example")
	})
	eachBackEnd(t, nil, func(t *testing.T, s *site, backEnd Searcher) {
		wantError(t, s.search(backEnd, " \n"), "blank")
		wantError(t, s.search(backEnd, strings.Repeat("x", 2001)), "2000")
		wantText(t, s.search(backEnd, "nothing"), "No results.")
	})
}

func TestResultsAreFiltered(t *testing.T) {
	var pages []standin.Page
	for i, address := range []string{
		"a.example/", "WWW.a.example./blog/post", "a.example/blogger", "a.example/x/../%62log", "a.example/v2/news", "b.example:8443/", "ba.example/blog",
		"c.example/7", "c.example/8", "c.example/9", "c.example/10", "d.example/11",
	} {
		pages = append(pages, standin.Page{Title: fmt.Sprint("page-", i), URL: "https://" + address})
	}
	eachBackEnd(t, pages, func(t *testing.T, s *site, backEnd Searcher) {
		for _, c := range []struct {
			settings string
			hosts    []string
			want     string
		}{
			{`"enabled":true`, nil, "0 1 2 3 4 5 6 7 8 9"},
			{`"allowed_domains":["a.example","D.example"]`, nil, "0 1 2 3 4 11"},
			{`"allowed_domains":["a.example/blog/","a.example/*/news"]`, nil, "1 3 4"},
			{`"blocked_domains":["a.example/blog","c.example"]`, nil, "0 2 4 5 6 11"},
			{`"blocked_domains":["a.example/v2"]`, []string{"a.example", "b.example:443"}, "0 2 3"},
		} {
			s.configure(t, c.settings)
			s.Policy = egress.Policy{Limited: c.hosts != nil, Hosts: c.hosts}
			text := s.search(backEnd, "pages").Content[0].Text
			var got []string
			for word := range strings.FieldsSeq(text) {
				if n, ok := strings.CutPrefix(word, "page-"); ok {
					got = append(got, n)
				}
			}
			if strings.Join(got, " ") != c.want || strings.Contains(text, "left out") != (len(got) < maxResults) {
				t.Errorf("%+v:\n%s", c, text)
			}
		}
		before := len(s.requests())
		s.Policy = egress.Policy{Limited: true}
		wantError(t, s.search(backEnd, "pages"), "allowed_hosts is empty")
		if len(s.requests()) != before {
			t.Error("the query was sent")
		}
	})
}

func TestWhatSearXNGIsAsked(t *testing.T) {
	asked := make(chan *http.Request, 1)
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
		asked <- r.Clone(t.Context())
		http.StripPrefix("/sub", standin.SearXNG{Pages: []standin.Page{{Title: "hunter2", URL: "https://a.example/", Date: "2030-01-31T09:00:00"}}}).ServeHTTP(w, r)
	})
	backEnd := must(SearXNG("http://me:hunter2@searx.example:8888/sub/search?engines=wiki"))
	for country, language := range map[string]string{"BR": "pt-BR", "GB": "en-GB", "ZZ": ""} {
		s.configure(t, `"allowed_domains":["a.example","b.example/x"],"user_location":{"type":"approximate","country":"`+country+`"}`)
		wantText(t, s.search(backEnd, "css :has !!g a&b"), "1. [redacted]\nURL: https://a.example/\nDate: 2030-01-31")
		r := <-asked
		if _, password, _ := r.BasicAuth(); password != "hunter2" || r.Host != backEnd.Host() || r.FormValue("engines") != "wiki" ||
			r.FormValue("language") != language || r.FormValue("q") != `css ":has" "!!g" a&b site:a.example OR site:b.example` {
			t.Error(r.Host, r.URL, r.Header)
		}
	}
}

func TestWhatAnthropicIsAsked(t *testing.T) {
	t.Setenv("ANTHROPIC_AUTH_TOKEN", "from-the-environment")
	t.Setenv("ANTHROPIC_BASE_URL", "http://elsewhere.example")
	asked := make(chan gjson.Result, 1)
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		asked <- gjson.ParseBytes(body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		standin.WebSearch{Key: modelKey}.ServeHTTP(w, r)
	})
	s.configure(t, `"blocked_domains":["Bücher.example/x"],"user_location":{"type":"approximate","city":"Bern"}`)
	wantText(t, s.search(viaAnthropic(), "books"), "No results.")
	got := (<-asked).Get("[messages.0.content.0.text,tools.0.max_uses,tools.0.blocked_domains,tools.0.user_location.city]").Raw
	if got != `["books",1,["xn--bcher-kva.example/x"],"Bern"]` || s.requests()[0] != "models.example/v1/messages" {
		t.Error(got, s.requests())
	}
}

func TestSearchFailures(t *testing.T) {
	status := func(code int, body string) http.HandlerFunc {
		return func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			w.Header().Set("Location", "http://elsewhere.example/")
			w.WriteHeader(code)
			_, _ = io.WriteString(w, body)
		}
	}
	searx, claude := viaSearXNG(), viaAnthropic()
	huge := `{"results":[],"x":"` + strings.Repeat("x", maxBody) + `"}`
	for _, c := range []struct {
		backEnd Searcher
		handler http.Handler
		want    string
	}{
		{searx, standin.SearXNG{HTMLOnly: true}, "add json to search.formats"},
		{searx, standin.SearXNG{Failed: [][2]string{{"brave", "CAPTCHA"}}}, "brave: CAPTCHA"},
		{searx, status(429, ""), "limiter.toml"},
		{searx, status(500, `{"error":"search error"}`), "HTTP 500 Internal Server Error: search error"},
		{searx, status(307, ""), "redirect"},
		{searx, status(200, `{}`), "no list of results"},
		{searx, status(200, huge), "not a search result"},
		{searx, status(200, strings.Repeat("[", 1<<20)), "not a search result"},
		{searx, serving("text/html", "<html>"), "--web-search"},
		{claude, standin.WebSearch{Key: "another"}, "HTTP 401: invalid API key"},
		{claude, standin.WebSearch{ErrorCode: "too_many_requests"}, "failed with too_many_requests"},
		{claude, status(400, `{"type":"error","error":{"message":"bad key `+modelKey+`"}}`), "bad key [redacted]"},
		{claude, status(502, "<html>"), "HTTP 502"},
		{claude, status(307, ""), "redirect"},
		{claude, status(200, huge), "too large"},
		{claude, status(200, "null"), "search service"},
		{claude, status(200, `{"content":[{"type":"text","text":"No."}],"stop_reason":"refusal"}`), "ran no search (it stopped with refusal)"},
	} {
		s := newSite(t, c.handler.ServeHTTP)
		wantError(t, s.search(c.backEnd, "query"), c.want)
		if len(s.requests()) != 1 {
			t.Errorf("%s: sent %q", c.want, s.requests())
		}
	}
	paused := newSite(t, status(200, `{"role":"assistant","content":[{"type":"text","text":"Wait."}],"stop_reason":"pause_turn"}`))
	wantError(t, paused.search(claude, "query"), "pause_turn")
	if len(paused.requests()) != maxPauses+1 {
		t.Errorf("sent %q", paused.requests())
	}
	refused := &site{Call: Call{Transport: roundTripper(func(*http.Request) (*http.Response, error) {
		return nil, &egress.Refusal{Reason: "a private address"}
	})}}
	wantError(t, refused.search(searx, "query"), "a private address")
	wantError(t, refused.search(claude, "query"), "a private address")
}

func TestBadBackEnds(t *testing.T) {
	for _, address := range []string{"localhost:8888", "ftp://searx.example", "http://me:hunter2@", "http://me:hunter2@a b/"} {
		_, searx := SearXNG(address)
		_, claude := Anthropic(modelKey, address, nil)
		if searx == nil || claude == nil || strings.Contains(searx.Error()+claude.Error(), "hunter2") {
			t.Errorf("%s: %v, %v", address, searx, claude)
		}
	}
	if _, err := Anthropic(" ", "", nil); err == nil || !strings.Contains(err.Error(), "WAKEFUL_ANTHROPIC_API_KEY") {
		t.Error(err)
	}
}
