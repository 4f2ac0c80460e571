package previews

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"time"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/service/refusal"
	"github.com/wakeful/wakeful/internal/store"
)

// A sandbox's broken replies are not the server's news, and could fill its log.
var discardLog = log.New(io.Discard, "", 0)

// forward passes a request to the sandbox, for as long as the preview lasts.
func (g *Gateway) forward(w http.ResponseWriter, v *visit, preview *store.PortPreview) {
	a, leave := g.enter(preview, v.isWebSocket())
	if a == nil {
		w.Header().Set("Retry-After", "1")
		refuse(w, http.StatusTooManyRequests, fmt.Sprintf("The preview is at its limit of %d requests or %d WebSockets at once.", maxRequests, maxWebSockets))
		return
	}
	defer leave()

	ctx, cancel := context.WithCancel(v.Context())
	defer cancel()
	cutOff := make(chan struct{})
	stopWatching := context.AfterFunc(a.ctx, func() {
		defer close(cutOff)
		cancel()
		// A client that has stalled would not notice the context.
		control := http.NewResponseController(w)
		_ = control.SetReadDeadline(time.Now())
		_ = control.SetWriteDeadline(time.Now().Add(time.Second))
	})
	defer func() {
		if !stopWatching() {
			<-cutOff // w must not be used once this returns
		}
	}()

	rules := rewriter{visit: v, inside: fmt.Sprint("localhost:", a.Port)}
	proxy := httputil.ReverseProxy{
		Transport:      a.transport,
		Rewrite:        rules.request,
		ModifyResponse: rules.response,
		FlushInterval:  -1,
		ErrorLog:       discardLog,
		ErrorHandler:   func(w http.ResponseWriter, _ *http.Request, err error) { a.explain(w, err) },
	}
	proxy.ServeHTTP(finalOnly{w}, v.WithContext(ctx))
}

// explain replies to a request that got no response.
func (a *activePreview) explain(w http.ResponseWriter, err error) {
	message := fmt.Sprintf("the server on port %d in the sandbox gave no valid HTTP response", a.Port)
	if refused, ok := errors.AsType[*refusal.Error](err); ok {
		message = refused.Message
	}
	if refused, ok := errors.AsType[*guest.StreamRefusal](err); ok {
		message = refused.Reason
	}
	if _, ok := errors.AsType[*store.Outage](err); ok {
		message = "the database cannot be reached; try again"
	}
	if a.ctx.Err() != nil {
		message = "it has expired or been revoked, or the server is shutting down"
	}
	refuse(w, http.StatusBadGateway, "The preview failed: "+message+".")
}

// finalOnly drops informational responses, whose headers the proxy would pass on unchecked.
type finalOnly struct{ http.ResponseWriter }

// Unwrap is for [http.ResponseController].
func (w finalOnly) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w finalOnly) WriteHeader(status int) {
	if status >= http.StatusOK {
		w.ResponseWriter.WriteHeader(status)
	}
}
