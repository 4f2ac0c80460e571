package web

import (
	"bytes"
	"compress/gzip"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"image"
	"image/png"
	"io"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pgregory.net/rapid"

	"github.com/wakeful/wakeful/internal/egress"
	"github.com/wakeful/wakeful/internal/format/media"
	"github.com/wakeful/wakeful/internal/testing/standin"
	"github.com/wakeful/wakeful/internal/wire"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/session"
)

const (
	secret = "sk-0123456789/abcdef"
	pdf    = "%PDF-1.4\n%\xe2\xe3\n1 0 obj\n<<>>\nendobj\n%%EOF\n"
)

// A site is one server on loopback that answers for every host name.
type site struct {
	Call
	mu   sync.Mutex
	seen []string // each request's host and path
}

func newSite(t *testing.T, handler http.HandlerFunc) *site {
	s := &site{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		s.mu.Lock()
		s.seen = append(s.seen, r.Host+r.URL.Path)
		s.mu.Unlock()
		handler(w, r)
	}))
	transport := &http.Transport{DialContext: func(ctx context.Context, network, _ string) (net.Conn, error) {
		return new(net.Dialer).DialContext(ctx, network, server.Listener.Addr().String())
	}}
	t.Cleanup(server.Close)
	t.Cleanup(transport.CloseIdleConnections)
	s.Call = Call{Transport: transport, Secrets: map[string]string{secret: "PLACEHOLDER"}}
	return s
}

func serving(contentType, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentType)
		_, _ = io.WriteString(w, body)
	}
}

// redirecting sends a request on to its parameter "to", if it has one.
func redirecting(w http.ResponseWriter, r *http.Request) {
	if to := r.FormValue("to"); to != "" {
		w.Header().Set("Location", to)
		w.WriteHeader(http.StatusFound)
		return
	}
	serving("text/html", `<a href="next">arrived</a>`+r.Referer())(w, r)
}

func (s *site) with(input any) Call {
	call := s.Call
	call.Input = wire.JSON(input)
	return call
}

func (s *site) fetch(address string) sandbox.Result { return s.fetchAt(address, 0) }

func (s *site) fetchAt(address string, offset int) sandbox.Result {
	return Fetch(context.Background(), s.with(map[string]any{"url": address, "offset": offset}))
}

func (s *site) requests() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.seen)
}

func wantText(t *testing.T, res sandbox.Result, want string) {
	t.Helper()
	if got := res.Content[0].Text; res.IsError || got != want {
		t.Errorf("got (error: %v)\n%.2000s\nwant\n%s", res.IsError, got, want)
	}
}

func wantError(t *testing.T, res sandbox.Result, part string) {
	t.Helper()
	if got := res.Content[0].Text; !res.IsError || !strings.Contains(got, part) || strings.Contains(got, secret[:6]) {
		t.Errorf("got (error: %v) %.500q, want an error with %q", res.IsError, got, part)
	}
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func TestAModelServiceTakesTheTools(t *testing.T) {
	for search, want := range map[bool][]string{false: {"web_fetch"}, true: {"web_fetch", "web_search"}} {
		req := &model.Request{Messages: []model.Message{{Role: "user"}}}
		req.Messages[0].Content = append(req.Messages[0].Content, wire.JSON(model.TextBlock("hello")))
		for _, tool := range Tools(search) {
			if tool.ReadOnly {
				req.Tools = append(req.Tools, tool.Tool)
			}
		}
		if got, err := (standin.Rules{}).CheckRequest(req); err != nil || !slices.Equal(got.Tools, want) {
			t.Errorf("%+v, %v; want %q", got, err, want)
		}
	}
}

func TestBadInputSendsNothing(t *testing.T) {
	s := newSite(t, redirecting)
	for address, want := range map[string]string{
		"":                            "http://",
		"site.example/page":           "http://",
		"ftp://site.example/":         "http://",
		"http:site.example":           "http://",
		"http://me:pw@site.example/":  "user name or password",
		"http://site.example:65536/":  "port",
		"http://site..example/":       "host",
		"http://site.example\uFF0Fx/": "host",
		"http://site.example/\x01":    "not a valid URL",

		"http://site.example/" + strings.Repeat("a", maxURL): "limit of 8192",
	} {
		wantError(t, s.fetch(address), want)
	}
	wantError(t, s.fetchAt("http://site.example/", -1), "offset")
	wantError(t, Fetch(t.Context(), s.with(map[string]any{})), "url")
	wantError(t, Fetch(t.Context(), s.with(map[string]any{"url": "http://site.example/", "prompt": "x"})), "prompt")
	if got := s.requests(); got != nil {
		t.Errorf("sent %q", got)
	}
}

func TestDomainListsHoldForEverySpellingAndHop(t *testing.T) {
	list := []string{"Shop.example.", "bücher.example/"}
	for host, listed := range map[string]bool{
		"shop.example": true, "SHOP.Example": true, "shop.example.": true, "shop.example..:8080": true,
		"a.b_c.shop.example": true, "r3---sn.shop.example": true, "ｓｈｏｐ。example": true, "sh\u00ADop.example": true,
		"BÜCHER.example": true, "xn--bcher-kva.example": true, "b%C3%BCcher.example": true,
		"myshop.example": false, "shop.example.other.example": false, "example": false,
	} {
		t.Run(host, func(t *testing.T) {
			s := newSite(t, redirecting)
			direct := "http://" + host + "/end"
			for _, address := range []string{direct, "http://start.example/?to=" + url.QueryEscape(direct)} {
				for _, allow := range []bool{true, false} {
					s.Config = (session.ToolConfig{BlockedDomains: list})
					if allow {
						s.Config = session.ToolConfig{AllowedDomains: append([]string{"start.example"}, list...)}
					}
					before := len(s.requests())
					res := s.fetch(address)
					sent := strings.HasSuffix(strings.Join(s.requests()[before:], ""), "/end")
					if want := listed == allow; sent != want || res.IsError == want {
						t.Errorf("%s with %+v: sent %v, got %+v", address, s.Config, sent, res)
					} else if !want {
						wantError(t, res, "url_not_allowed")
					}
				}
			}
		})
	}
}

func TestRedirects(t *testing.T) {
	s := newSite(t, redirecting)
	via := func(to string) string { return "http://a.example/x/?to=" + url.QueryEscape(to) }
	wantText(t, s.fetch(via("//B.example./docs/page?q=a b")), "URL: http://b.example/docs/page?q=a%20b\n\n[arrived](http://b.example/docs/next)")
	wantError(t, s.fetch(via("ftp://b.example/")), "redirects to a URL that cannot be used")
	wantError(t, s.fetch(via("http://me:pw@b.example/")), "user name")
	wantError(t, s.fetch(via("http://b.example/"+url.PathEscape(secret))), "secrets")

	loop := newSite(t, func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/again", http.StatusFound) })
	wantError(t, loop.fetch("http://a.example/"), "more than 10 times")
	if n := len(loop.requests()); n != 11 {
		t.Errorf("%d requests", n)
	}
}

func TestFailuresNameTheCause(t *testing.T) {
	const address = "http://site.example/"
	s := newSite(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusNotFound)
		_, _ = io.WriteString(w, "<html><h1>No such page</h1>"+secret+strings.Repeat(" more", 5000))
	})
	res := s.fetch(address)
	wantError(t, res, "HTTP 404 Not Found\n\n# No such page\n\nPLACEHOLDER")
	if n := len(res.Content[0].Text); n > maxErrorBody+100 {
		t.Errorf("the error has %d bytes", n)
	}

	s.Transport = roundTripper(func(*http.Request) (*http.Response, error) {
		return nil, fmt.Errorf("dial: %w", &egress.Refusal{Reason: "not in allowed_hosts"})
	})
	wantError(t, s.fetch(address), "url_not_allowed: not in allowed_hosts")

	wantError(t, newSite(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Length", "100")
		_, _ = io.WriteString(w, secret[:10])
	}).fetch(address), "unexpected EOF")

	wantError(t, newSite(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Encoding", "br")
		_, _ = io.WriteString(w, "x")
	}).fetch(address), "content encoding br")

	ctx, cancel := context.WithCancelCause(t.Context())
	stalled := newSite(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		cancel(errors.New("time is up"))
		<-r.Context().Done()
	})
	wantError(t, Fetch(ctx, stalled.with(map[string]any{"url": address})), "time is up")
}

func TestTextTypesAndCharsets(t *testing.T) {
	late := "<!--" + strings.Repeat(" ", 2000) + "-->"
	for _, c := range []struct{ contentType, body, want string }{
		{"text/plain", "<b>as  it is</b>\n", "<b>as  it is</b>\n"},
		{"application/ld+json", `{"a": "é"}`, `{"a": "é"}`},
		{"application/x-yaml", "a: 1", "a: 1"},
		{"text/plain", "%PDF- starts a PDF", "%PDF- starts a PDF"},
		{"text/plain", "GIF89a is a format", "GIF89a is a format"},
		{"", "<!doctype html><p>sniffed", "sniffed"},
		{"image/png", "<html>Log in first", "Log in first"},
		{"text/html; charset=ISO-8859-1", "<meta charset=utf-8>caf\xe9", "café"},
		{"text/html; charset=ISO-8859-1", "\xef\xbb\xbfcafé", "café"},
		{"text/plain", "\xff\xfeh\x00\xe9\x00", "hé"},
		{"text/plain; charset=utf-16be", "\x00h\x00\xe9", "hé"},
		{"text/html", "<meta charset=shift_jis>\x93\xfa\x96\x7b", "日本"},
		{"text/html", late + `<meta http-equiv=content-type content="text/html; charset=koi8-r">` + "\xc4\xc1", "да"},
		{"text/html", late + "café", "café"},
		{"text/html", "caf\xe9 au lait", "café au lait"},
		{"text/html; charset=nonsense", "éééé \xff", "éééé \uFFFD"},
		{"text/xml", "<?xml version='1.0' encoding='koi8-r'?>\xc4\xc1", "<?xml version='1.0' encoding='koi8-r'?>да"},
		{"text/html", "<div id=app></div><script>draw()</script>", "[There is no text. If the page is built by scripts, this tool cannot read it.]"},
	} {
		wantText(t, newSite(t, serving(c.contentType, c.body)).fetch("http://site.example/"), "URL: http://site.example/\n\n"+c.want)
	}
}

func TestDocumentsAndImages(t *testing.T) {
	fetch := func(contentType, body string) sandbox.Result {
		return newSite(t, serving(contentType, body)).fetch("http://site.example/f")
	}
	for _, contentType := range []string{pdfType, binaryType, "text/html"} {
		res := fetch(contentType, pdf)
		wantText(t, res, "URL: http://site.example/f")
		if b := res.Content[1]; b.Type != model.Document || b.Source.MediaType != pdfType || b.Source.Data != base64.StdEncoding.EncodeToString([]byte(pdf)) {
			t.Errorf("as %s: %+v", contentType, b)
		}
	}
	var wide bytes.Buffer
	if err := png.Encode(&wide, image.NewGray(image.Rect(0, 0, 4000, 10))); err != nil {
		t.Fatal(err)
	}
	res := fetch("image/jpeg", wide.String())
	wantText(t, res, "URL: http://site.example/f\nThe image is 4000x10 pixels, shown at 2000x5.")
	if b := res.Content[1]; b.Type != model.Image || media.CheckEncodedImage(b.Source.MediaType, b.Source.Data) != nil {
		t.Errorf("%+v", b)
	}
	wantError(t, fetch("image/png", wide.String()[:60]), "does not decode")
	wantError(t, fetch(pdfType, pdf[:20]), "cut short")
	wantError(t, fetch(pdfType, pdf+strings.Repeat(" ", maxBody)), "limit of 10 MiB")
	wantError(t, fetch(pdfType, pdf+secret), "secrets")
	wantError(t, fetch("application/zip", "PK\x03\x04\x00\x00"), "it is application/zip")
	wantError(t, fetch("text/plain", "\x7fELF\x00\x00\x00"), "it is "+binaryType)
}

func TestSecretsInAPage(t *testing.T) {
	page := "<title>" + secret + "</title><p>" + secret[:8] + "<b>" + secret[8:] + "</b> &#115;" + secret[1:] +
		` <a href="/?key=` + url.QueryEscape(secret) + `">link</a>`
	wantText(t, newSite(t, serving("text/html", page)).fetch("http://site.example/"),
		"URL: http://site.example/\nTitle: PLACEHOLDER\n\nPLACEHOLDER PLACEHOLDER [link](http://site.example/?key=PLACEHOLDER)")
}

func TestEndlessTextStopsAtTheLimitWithNoPartOfASecret(t *testing.T) {
	s := newSite(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		w.Header().Set("Content-Encoding", "gzip")
		z, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
		_, err := io.WriteString(z, strings.Repeat(".", maxBody-10))
		for err == nil {
			_, err = io.WriteString(z, strings.Repeat(secret, 1000))
		}
	})
	wantText(t, s.fetchAt("http://site.example/", maxBody-13),
		"URL: http://site.example/\n\n...\n\n[The document is too large to read any further. Download it with bash for the rest.]")
}

func TestPartsAddUpToTheText(t *testing.T) {
	var body atomic.Value
	s := newSite(t, func(w http.ResponseWriter, r *http.Request) { serving("text/plain", body.Load().(string))(w, r) })
	note := regexp.MustCompile(`\n\n\[Bytes \d+ to \d+ of \d+ are shown. Continue with offset (\d+).\]$`)
	rapid.Check(t, func(t *rapid.T) {
		pieces := rapid.SampledFrom([]string{"word", " ", "\n", "日本語", "😀", secret})
		whole := "x" + strings.Join(rapid.SliceOfN(pieces, 0, 20).Draw(t, "text"), "")
		body.Store(whole)
		s.Config.MaxContentTokens = rapid.IntRange(1, 20).Draw(t, "tokens")
		var parts []string
		for offset, more := 0, true; more; {
			part := strings.TrimPrefix(s.fetchAt("http://site.example/", offset).Content[0].Text, "URL: http://site.example/\n\n")
			m := note.FindStringSubmatch(part)
			more = m != nil
			if more {
				part = strings.TrimSuffix(part, m[0])
				offset, _ = strconv.Atoi(m[1])
			}
			parts = append(parts, part)
			if part == "" || len(part) > 4*s.Config.MaxContentTokens {
				t.Fatalf("a part is %q", part)
			}
		}
		got := strings.Join(parts, "")
		if want := strings.ReplaceAll(whole, secret, "PLACEHOLDER"); got != want {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestALongTextIsCutBetweenURLs(t *testing.T) {
	const link = "http://site.example/a/long/path "
	s := newSite(t, serving("text/plain", "xx "+strings.Repeat(link, 5000)))
	s.Config.MaxContentTokens = math.MaxInt
	if got := s.fetch("http://site.example/").Content[0].Text; !strings.HasSuffix(got, link+"\n\n[Bytes 0 to 99971 of 160003 are shown. Continue with offset 99971.]") {
		t.Error(got[len(got)-200:])
	}
	wantError(t, s.fetchAt("http://site.example/", 160003), "only 160003 bytes")
}
