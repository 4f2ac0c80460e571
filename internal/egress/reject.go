package egress

import (
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
)

func statusOf(err error) int {
	_, refused := errors.AsType[*Refusal](err)
	_, unrecorded := errors.AsType[*auditError](err)
	switch {
	case unrecorded || errors.Is(err, errNoGrant):
		return http.StatusServiceUnavailable
	case refused:
		return http.StatusForbidden
	}
	return http.StatusBadGateway
}

// explain returns what an agent is told: one line that fits in a status line. It never quotes
// an unknown error, which could hold part of a response and so part of a secret.
func explain(err error) string {
	text := "the host hung up, or its answer was not valid HTTP"
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		text = refusal.Reason
	} else if known, ok := errors.AsType[*failure](err); ok {
		text = known.Error()
	} else if untrusted, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		text = fmt.Sprintf("the host's certificate does not verify (%v): the server's operator can add a root with SSL_CERT_FILE", untrusted.Err)
	} else if isTimeout(err) {
		text = "the host did not answer in time"
	}
	return "Wakeful proxy: " + strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' {
			return '?'
		}
		return r
	}, text[:min(len(text), 1024)])
}

// writeError repeats the text as the status line's reason, which is all that
// many clients show.
func writeError(w io.Writer, method string, err error) {
	text := explain(err)
	body := text + "\n"
	if method == http.MethodHead {
		body = ""
	}
	fmt.Fprintf(w, "HTTP/1.1 %d %s\r\nContent-Type: text/plain; charset=utf-8\r\nContent-Length: %d\r\nConnection: close\r\n\r\n%s",
		statusOf(err), text, len(text)+1, body)
}

// reject answers a request whose body nothing else is reading.
func reject(w http.ResponseWriter, r *http.Request, cause error) {
	conn, err := hijack(w)
	if err != nil { // HTTP/2
		http.Error(w, explain(cause), statusOf(cause))
		return
	}
	defer conn.Close()
	writeError(conn, r.Method, cause)
}
