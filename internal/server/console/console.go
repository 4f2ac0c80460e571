// Package console serves the web console and signs browsers in. The pages are
// clients of the public API. They send a token in a header and have no cookie, so
// no other site, and no other port of this host, can act with their authority.
package console

import (
	"embed"
	"io/fs"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/wakeful/wakeful/internal/store"
)

//go:embed static
var static embed.FS

// Path is where the console is served.
const Path = "/console/"

// policy lets the pages load and call nothing but this server, and turn no text into markup.
const policy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data: blob:; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

// A Console is safe for concurrent use.
type Console struct {
	Store   *store.Store
	Key     string   // the operator's key, which a link signs in as
	Signing []byte   // signs tokens; never a key that a person chose, which a token's holder could guess offline
	Hosts   []string // host names allowed over plain HTTP, besides localhost and IP addresses

	mu    sync.Mutex
	codes map[string]time.Time // unused sign-in codes, and when they expire
}

// Around returns a handler that serves the console, and leaves all other paths to the API.
func (c *Console) Around(api http.Handler) http.Handler {
	files, _ := fs.Sub(static, "static") // a valid name
	mux := http.NewServeMux()
	mux.Handle("GET "+Path, http.StripPrefix(Path, http.FileServerFS(files)))
	mux.Handle("POST "+Path+"sign-in", http.NewCrossOriginProtection().Handler(http.HandlerFunc(c.signIn)))
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch path := r.URL.Path; {
		case path+"/" == Path || path == "/" && strings.Contains(r.Header.Get("Accept"), "text/html"):
			http.Redirect(w, r, Path, http.StatusFound)
		case !strings.HasPrefix(path, Path):
			api.ServeHTTP(w, r)
		case !c.answersTo(r):
			http.Error(w, "The console does not answer to this host name. Use the server's address, or start it with --console-host NAME.", http.StatusMisdirectedRequest)
		default:
			h := w.Header()
			h.Set("Content-Security-Policy", policy)
			h.Set("Cross-Origin-Opener-Policy", "same-origin")
			h.Set("Referrer-Policy", "no-referrer")
			h.Set("X-Content-Type-Options", "nosniff")
			h.Set("Cache-Control", "no-store")
			mux.ServeHTTP(w, r)
		}
	})
}

// answersTo reports whether the console serves a request's host name. This stops DNS
// rebinding, where a stranger's name resolves to this machine. Over TLS the browser has
// already checked the name.
func (c *Console) answersTo(r *http.Request) bool {
	host := (&url.URL{Host: r.Host}).Hostname()
	_, notAddress := netip.ParseAddr(host)
	same := func(name string) bool { return strings.EqualFold(name, host) }
	return r.TLS != nil || notAddress == nil || same("localhost") || slices.ContainsFunc(c.Hosts, same)
}
