package wire

import (
	"net/url"
	"strings"

	"github.com/wakeful/wakeful/session"
)

// EnvironmentVariable is the type of credential that is not for an MCP server.
const EnvironmentVariable = "environment_variable"

// A Credential is the part of a vault's entry that can be read back.
type Credential struct {
	Type        string         `json:"type"`
	ID          string         `json:"id"`
	VaultID     string         `json:"vault_id"`
	DisplayName *string        `json:"display_name"`
	Auth        CredentialAuth `json:"auth"`
	Metadata    Metadata       `json:"metadata"`
	Dates
}

// CredentialAuth says where a credential's secret is used.
type CredentialAuth struct {
	Type string `json:"type"`

	MCPServerURL string        `json:"mcp_server_url,omitempty"`
	ExpiresAt    *Time         `json:"expires_at,omitempty"`
	Refresh      *OAuthRefresh `json:"refresh,omitempty"`

	SecretName        string                `json:"secret_name,omitempty"`
	Networking        *CredentialNetworking `json:"networking,omitempty"`
	InjectionLocation *InjectionLocation    `json:"injection_location,omitempty"`
}

// Key returns the value that must be unique among a vault's active credentials.
func (a CredentialAuth) Key() string {
	if a.Type == EnvironmentVariable {
		return a.SecretName
	}
	return ServerKey(a.MCPServerURL)
}

// ServerKey returns the form in which the URLs of MCP servers are compared.
func ServerKey(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return address
	}
	host := strings.TrimSuffix(strings.ToLower(u.Host), map[string]string{"http": ":80", "https": ":443"}[u.Scheme])
	key := u.Scheme + "://" + host + strings.TrimRight(u.EscapedPath(), "/")
	if u.RawQuery != "" {
		key += "?" + u.RawQuery
	}
	return key
}

// OAuthRefresh says how to get a new access token.
type OAuthRefresh struct {
	TokenEndpoint     string      `json:"token_endpoint"`
	TokenEndpointAuth session.Tag `json:"token_endpoint_auth"`
	ClientID          string      `json:"client_id"`
	Scope             *string     `json:"scope"`
	Resource          *string     `json:"resource"`
}

// CredentialNetworking says which hosts a variable's secret may go to.
type CredentialNetworking struct {
	Type         string   `json:"type" is:"required,oneof=unrestricted|limited"`
	AllowedHosts []string `json:"allowed_hosts,omitzero" is:"only=limited,required,max=16"`
}

// An InjectionLocation says which parts of a request a secret may go in.
type InjectionLocation struct {
	Header bool `json:"header"`
	Body   bool `json:"body"`
}

// CredentialSecrets are the part of a credential that is never read back. In
// an update, those that are empty stay as they were.
type CredentialSecrets struct {
	Value        string `json:"value"` // the token, or the variable's value
	RefreshToken string `json:"refresh_token,omitempty"`
	ClientSecret string `json:"client_secret,omitempty"`
}

// A CredentialValidation is the result of trying a credential.
type CredentialValidation struct {
	Type            string          `json:"type"` // vault_credential_validation
	CredentialID    string          `json:"credential_id"`
	VaultID         string          `json:"vault_id"`
	Status          string          `json:"status"` // valid, invalid or unknown
	ValidatedAt     Time            `json:"validated_at"`
	HasRefreshToken bool            `json:"has_refresh_token"`
	MCPProbe        *MCPProbe       `json:"mcp_probe"`
	Refresh         *RefreshOutcome `json:"refresh"`
}

// An MCPProbe is the step at which a validation failed.
type MCPProbe struct {
	Method       string        `json:"method"`
	HTTPResponse *HTTPResponse `json:"http_response"`
}

// A RefreshOutcome is what came of the refresh that a validation needed.
type RefreshOutcome struct {
	Status       string        `json:"status"` // succeeded, failed, connect_error or no_refresh_token
	HTTPResponse *HTTPResponse `json:"http_response"`
}

// An HTTPResponse is another server's refusal, with no secret left in it.
type HTTPResponse struct {
	StatusCode    int    `json:"status_code"`
	ContentType   string `json:"content_type"`
	Body          string `json:"body"`
	BodyTruncated bool   `json:"body_truncated"`
}
