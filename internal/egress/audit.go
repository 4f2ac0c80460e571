package egress

import (
	"context"
	"errors"
	"net/url"
	"time"
)

const (
	auditTimeout = 30 * time.Second
	maxAuditPath = 1024
)

// A Record is one line of the audit.
type Record struct {
	Caller
	Method      string // CONNECT for a tunnel
	Host        string
	Port        int
	Path        string // without the query
	Refusal     string // why it was not sent; empty if it was allowed
	Credentials []string
}

// An auditError leaves its cause out of its text, because only the operator should see the
// cause.
type auditError struct{ cause error }

func (e *auditError) Error() string {
	return "the request was not sent, because the server could not record it: try again"
}

func (e *auditError) Unwrap() error { return e.cause }

func newRecord(c Caller, method string, t target, u *url.URL) Record {
	return Record{Caller: c, Method: printable(method, 32), Host: t.host, Port: t.port, Path: printable(u.EscapedPath(), maxAuditPath)}
}

// audit records a decision, where nil means that the request is allowed. It returns nil only
// if the request may be sent.
func (g *Gateway) audit(ctx context.Context, rec Record, decision error) error {
	if g.config.Audit == nil {
		return decision
	}
	if decision != nil {
		rec.Credentials = nil
	}
	if refusal, ok := errors.AsType[*Refusal](decision); ok {
		rec.Refusal = refusal.Reason
	}
	// A client that hangs up must not keep an attempt out of the audit.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), auditTimeout)
	defer cancel()
	err := g.config.Audit(ctx, rec)
	if err == nil || decision != nil {
		return decision
	}
	if refusal, ok := errors.AsType[*Refusal](err); ok {
		return refusal
	}
	return &failure{&auditError{err}}
}
