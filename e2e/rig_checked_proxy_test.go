//go:build linux

package e2e

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
)

// checkedURL returns the address of a proxy to the server, for another program. It holds
// that program's requests and their replies against the OpenAPI files.
func (r *rig) checkedURL() string {
	r.t.Helper()
	server, err := url.Parse(r.url)
	must(r.t, err)
	relay := httputil.NewSingleHostReverseProxy(server)
	relay.Transport = r.http.Transport
	relay.ErrorLog = log.New(io.Discard, "", 0)
	// To the program, a server that is down must be a broken connection, and not a 502.
	relay.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	proxy := httptest.NewServer(relay)
	r.t.Cleanup(func() {
		proxy.CloseClientConnections()
		proxy.Close()
	})
	return proxy.URL
}
