package wire

import "cmp"

// UpdateCredential is the body that updates a credential.
type UpdateCredential struct {
	Auth        *updateAuth   `json:"auth"`
	DisplayName Opt[*string]  `json:"display_name" is:"min=1,max=255"`
	Metadata    MetadataPatch `json:"metadata" is:"max=64"`
}

type updateAuth struct {
	Type string `json:"type" is:"required,oneof=static_bearer|mcp_oauth|environment_variable"`

	Token       string         `json:"token" is:"only=static_bearer,secret,min=1,max=8192"`
	AccessToken string         `json:"access_token" is:"only=mcp_oauth,secret,min=1,max=8192"`
	ExpiresAt   Opt[*Time]     `json:"expires_at" is:"only=mcp_oauth"`
	Refresh     *updateRefresh `json:"refresh" is:"only=mcp_oauth"`

	SecretValue       string                `json:"secret_value" is:"only=environment_variable,secret,min=1,max=4096"`
	Networking        *CredentialNetworking `json:"networking" is:"only=environment_variable"`
	InjectionLocation struct {
		Header Opt[bool] `json:"header" is:"notnull"`
		Body   Opt[bool] `json:"body" is:"notnull"`
	} `json:"injection_location" is:"only=environment_variable"`
}

type updateRefresh struct {
	RefreshToken      string  `json:"refresh_token" is:"secret,min=1,max=8192"`
	Scope             *string `json:"scope" is:"max=8192"`
	TokenEndpointAuth struct {
		Type         string `json:"type" is:"required,oneof=client_secret_basic|client_secret_post"`
		ClientSecret string `json:"client_secret" is:"secret,min=1,max=512"`
	} `json:"token_endpoint_auth"`
}

// Apply makes the changes to c, and returns the secrets that they replace.
func (p *UpdateCredential) Apply(c *Credential, now Time) (secrets CredentialSecrets, err error) {
	p.DisplayName.assign(&c.DisplayName)
	c.UpdatedAt = now
	if c.Metadata, err = c.Metadata.patched(p.Metadata); err != nil || p.Auth == nil {
		return secrets, err
	}
	secrets.Value = cmp.Or(p.Auth.Token, p.Auth.AccessToken, p.Auth.SecretValue)
	if r := p.Auth.Refresh; r != nil {
		secrets.RefreshToken = r.RefreshToken
		secrets.ClientSecret = r.TokenEndpointAuth.ClientSecret
	}
	return secrets, cmp.Or(Within("auth", p.Auth.applyTo(&c.Auth)), checkExpiry(p.Auth.ExpiresAt.Value, now))
}

func (p *updateAuth) applyTo(a *CredentialAuth) error {
	if p.Type != a.Type {
		return Invalid("type", "cannot change from %s; create another credential", a.Type)
	}
	if a.Type == EnvironmentVariable {
		a.Networking = cmp.Or(p.Networking, a.Networking)
		p.InjectionLocation.Header.assign(&a.InjectionLocation.Header)
		p.InjectionLocation.Body.assign(&a.InjectionLocation.Body)
		return Within("injection_location", a.InjectionLocation.finish())
	}
	p.ExpiresAt.assign(&a.ExpiresAt)
	if p.Refresh == nil {
		return nil
	}
	return Within("refresh", p.Refresh.applyTo(a.Refresh))
}

func (p *updateRefresh) applyTo(r *OAuthRefresh) error {
	if r == nil {
		return Invalid("", "the credential was created without it, and has no token endpoint; create another credential")
	}
	r.Scope = cmp.Or(p.Scope, r.Scope)
	if r.Scope != nil && *r.Scope == "" {
		r.Scope = nil
	}
	switch auth := p.TokenEndpointAuth; {
	case auth.Type == "":
	case r.TokenEndpointAuth.Type == "none":
		return Invalid("token_endpoint_auth", "cannot change from none; create another credential")
	case auth.ClientSecret == "": // with a new secret, the API keeps the old type
		r.TokenEndpointAuth.Type = auth.Type
	}
	return nil
}
