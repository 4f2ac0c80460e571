package wire

import (
	"cmp"

	"github.com/wakeful/wakeful/session"
)

// CreateCredential is the body that creates a credential.
type CreateCredential struct {
	Auth        createAuth    `json:"auth" is:"required"`
	DisplayName *string       `json:"display_name" is:"max=255"`
	Metadata    MetadataPatch `json:"metadata" is:"max=64"`
}

type createAuth struct {
	Type string `json:"type" is:"required,oneof=static_bearer|mcp_oauth|environment_variable"`

	MCPServerURL string         `json:"mcp_server_url" is:"only=static_bearer|mcp_oauth,required,min=1,max=2047"`
	Token        string         `json:"token" is:"only=static_bearer,required,secret,min=1,max=8192"`
	AccessToken  string         `json:"access_token" is:"only=mcp_oauth,required,secret,min=1,max=8192"`
	ExpiresAt    *Time          `json:"expires_at" is:"only=mcp_oauth"`
	Refresh      *createRefresh `json:"refresh" is:"only=mcp_oauth"`

	SecretName        string                `json:"secret_name" is:"only=environment_variable,required,min=1,max=255"`
	SecretValue       string                `json:"secret_value" is:"only=environment_variable,required,secret,min=1,max=4096"`
	Networking        *CredentialNetworking `json:"networking" is:"only=environment_variable,required"`
	InjectionLocation *InjectionLocation    `json:"injection_location" is:"only=environment_variable"`
}

func (a *createAuth) finish() error {
	if a.Type != EnvironmentVariable {
		return checkEndpoint("mcp_server_url", a.MCPServerURL)
	}
	a.InjectionLocation = cmp.Or(a.InjectionLocation, &InjectionLocation{Header: true})
	return checkSecretName(a.SecretName)
}

type createRefresh struct {
	RefreshToken      string  `json:"refresh_token" is:"required,secret,min=1,max=8192"`
	TokenEndpoint     string  `json:"token_endpoint" is:"required,min=1,max=2047"`
	ClientID          string  `json:"client_id" is:"required,min=1,max=1024"`
	Scope             *string `json:"scope" is:"min=1,max=8192"`
	Resource          *string `json:"resource" is:"min=1,max=2047"`
	TokenEndpointAuth struct {
		Type         string `json:"type" is:"required,oneof=none|client_secret_basic|client_secret_post"`
		ClientSecret string `json:"client_secret" is:"only=client_secret_basic|client_secret_post,required,secret,min=1,max=512"`
	} `json:"token_endpoint_auth" is:"required"`
}

func (r *createRefresh) finish() error { return checkEndpoint("token_endpoint", r.TokenEndpoint) }

// Credential returns the new credential, and its secrets.
func (p *CreateCredential) Credential(id, vaultID string, now Time) (c *Credential, secrets CredentialSecrets, err error) {
	a := p.Auth
	c = &Credential{
		Type: "vault_credential", ID: id, VaultID: vaultID, DisplayName: p.DisplayName,
		Auth: CredentialAuth{
			Type: a.Type, MCPServerURL: a.MCPServerURL, ExpiresAt: a.ExpiresAt,
			SecretName: a.SecretName, Networking: a.Networking, InjectionLocation: a.InjectionLocation,
		},
		Dates: Dates{CreatedAt: now, UpdatedAt: now},
	}
	secrets.Value = cmp.Or(a.Token, a.AccessToken, a.SecretValue)
	if r := a.Refresh; r != nil {
		secrets.RefreshToken = r.RefreshToken
		secrets.ClientSecret = r.TokenEndpointAuth.ClientSecret
		c.Auth.Refresh = &OAuthRefresh{
			TokenEndpoint: r.TokenEndpoint, TokenEndpointAuth: session.Tag{Type: r.TokenEndpointAuth.Type},
			ClientID: r.ClientID, Scope: r.Scope, Resource: r.Resource,
		}
	}
	c.Metadata, err = c.Metadata.patched(p.Metadata)
	return c, secrets, cmp.Or(err, checkExpiry(a.ExpiresAt, now))
}
