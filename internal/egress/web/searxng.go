package web

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/tidwall/gjson"
	"golang.org/x/text/language"

	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/session"
)

// maxSites is how many site: operators a query gets. Engines drop words past about 30.
const maxSites = 8

type searxng struct{ url *url.URL }

// SearXNG returns a back end that asks the SearXNG instance at address. A user
// and password in the address are sent as Basic authentication, and its query
// parameters, such as engines, go with every search.
func SearXNG(address string) (Searcher, error) {
	u, ok := parseBackEnd(address)
	if !ok {
		return nil, errors.New("the address of SearXNG must be an http:// or https:// URL, such as http://localhost:8888")
	}
	u.Path = strings.TrimSuffix(strings.TrimRight(u.Path, "/"), "/search") + "/search"
	u.RawPath = ""
	return searxng{u}, nil
}

func (s searxng) Host() string { return hostPort(s.url) }

func (s searxng) credentials() []string {
	if password, _ := s.url.User.Password(); password != "" {
		return []string{password, s.url.User.Username() + ":" + password}
	}
	return nil
}

func (s searxng) search(ctx context.Context, query string, call Call) ([]hit, error) {
	u, params := *s.url, s.url.Query()
	params.Set("q", literal(query)+sites(listsOf(call.Config).allowed))
	params.Set("format", "json")
	if locale := localeOf(call.Config); locale != "" {
		params.Set("language", locale)
	}
	u.RawQuery = params.Encode()
	d, err := get(ctx, call.Transport, &u, "application/json")
	if err != nil {
		return nil, fmt.Errorf("asking SearXNG: %w", err)
	}
	if err := checkAnswer(d); err != nil {
		return nil, err
	}
	return readAnswer(gjson.ParseBytes(d.body))
}

// literal quotes the words that SearXNG would take as commands, such as :has
// for a language or !!g for a redirect.
func literal(query string) string {
	words := strings.Fields(query)
	for i, word := range words {
		if strings.ContainsAny(word[:1], "!:<") {
			words[i] = `"` + word + `"`
		}
	}
	return strings.Join(words, " ")
}

// sites returns site: operators for the allowed domains, since few of the first results would
// otherwise pass the filter. Not every engine honors them.
func sites(allowed []domain) string {
	if len(allowed) == 0 || len(allowed) > maxSites {
		return ""
	}
	var hosts []string
	for _, d := range allowed {
		hosts = append(hosts, d.host)
	}
	return " site:" + strings.Join(hosts, " OR site:")
}

// localeOf returns a locale for the user's country and its main language, because SearXNG
// accepts a place only as part of a locale.
func localeOf(c session.ToolConfig) string {
	if c.UserLocation == nil || c.UserLocation.Country == "" {
		return ""
	}
	base, confidence := language.Make("und-" + c.UserLocation.Country).Base()
	if region, err := language.ParseRegion(c.UserLocation.Country); err != nil || !region.IsCountry() || confidence == language.No {
		return ""
	}
	return base.String() + "-" + c.UserLocation.Country
}

func checkAnswer(d *download) error {
	const fixAddress = "the server's operator must check --web-search"
	var why string
	switch {
	case d.status == http.StatusForbidden:
		why = "its json format is not enabled; its operator must add json to search.formats in settings.yml"
	case d.status == http.StatusTooManyRequests:
		why = "try again later; if it lasts, its operator must add this server to pass_ip in limiter.toml"
	case d.location != "":
		why = "redirects are not followed; " + fixAddress
	case d.cut || wire.TooDeep(d.body) || !gjson.ValidBytes(d.body):
		why = "it is not a search result in JSON; " + fixAddress
		if d.status >= http.StatusInternalServerError {
			why = "try again later"
		}
	case !d.ok() || !gjson.GetBytes(d.body, "results").IsArray():
		why = cmp.Or(gjson.GetBytes(d.body, "error").Str, "it has no list of results; "+fixAddress)
	default:
		return nil
	}
	return fmt.Errorf("SearXNG answered %s: %s", d.statusLine(), why)
}

func readAnswer(answer gjson.Result) ([]hit, error) {
	var hits []hit
	answer.Get("results").ForEach(func(_, r gjson.Result) bool {
		date := r.Get("publishedDate").Str
		if n := len("2006-01-02"); len(date) > n && date[n] == 'T' {
			date = date[:n]
		}
		hits = append(hits, hit{r.Get("title").Str, r.Get("url").Str, date, r.Get("content").Str})
		return len(hits) < 1000
	})
	// An instance whose engines have all failed still answers 200.
	var failed []string
	answer.Get("unresponsive_engines").ForEach(func(_, engine gjson.Result) bool {
		failed = append(failed, engine.Get("0").Str+": "+engine.Get("1").Str)
		return len(failed) < 20
	})
	if len(hits) == 0 && len(failed) > 0 {
		return nil, fmt.Errorf("SearXNG found nothing, and these of its engines failed: %s", strings.Join(failed, "; "))
	}
	return hits, nil
}
