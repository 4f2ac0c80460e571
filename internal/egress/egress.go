// Package egress carries all outbound traffic, both from sandboxes and from the requests that
// the server makes on a user's behalf. Nothing is sent until it has passed the policy, the
// address guard and the audit. A secret is sent only to the hosts that it is meant for, and is
// redacted from their responses.
package egress

import (
	"fmt"
	"net/url"
)

// A Purpose says which part of the server a request comes from.
type Purpose string

// The purposes.
const (
	Sandbox Purpose = "sandbox"
	MCP     Purpose = "mcp" // with OAuth refreshes and validation
	Fetch   Purpose = "web_fetch"
	Search  Purpose = "web_search"
	Webhook Purpose = "webhook"
)

// A Caller is whom a request is made for.
type Caller struct {
	Tenant  string
	Session string // empty for a request that belongs to no session
	Purpose Purpose
}

// A Grant is what a session may reach, and with which credentials.
type Grant struct {
	Policy
	Secrets      []Secret
	Repositories []Repository
	Downloads    DownloadSource // may be nil
}

// A Secret is a credential of which a sandbox holds only a placeholder.
type Secret struct {
	ID                 string
	Placeholder, Value string

	Hosts        Policy // where it may go, if the grant's policy allows that too
	Header, Body bool   // which parts of a request it may go in
}

// A Repository can be reached by git whatever the policy.
type Repository struct {
	ID    string
	URL   *url.URL // https, with no user, query or trailing slash
	Token string   // may be empty
}

// A Refusal is the error of a request that a rule forbids.
type Refusal struct {
	Reason string // names the rule, and what would lift it
}

func (r *Refusal) Error() string { return r.Reason }

func refuse(format string, args ...any) error {
	return &Refusal{Reason: fmt.Sprintf(format, args...)}
}

// A failure is an error whose text holds nothing that the other side sent, so
// it can be shown to an agent whatever the request carried.
type failure struct{ error }

func (f *failure) Unwrap() error { return f.error }
