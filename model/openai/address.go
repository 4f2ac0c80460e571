package openai

import (
	"net/http"
	"net/url"
	"slices"
	"strings"
)

var azureHosts = []string{".openai.azure.com", ".cognitiveservices.azure.com", ".services.ai.azure.com", ".openai.azure.us", ".openai.azure.cn"}

// An address is where a server's routes are, and what that says about the server.
type address struct {
	base     *url.URL
	namedAPI string // the API whose route the address ended in, if any
	official bool   // the server is OpenAI's
	azure    bool   // it is Azure OpenAI, or a gateway with its routes
}

// parseAddress takes a base URL, or the full URL of a route, which is what Azure's portal
// shows. It returns the zero address if text is not a URL.
func parseAddress(text string) address {
	base, err := url.Parse(text)
	if err != nil {
		return address{}
	}
	host := "." + strings.ToLower(base.Hostname())
	onAzure := slices.ContainsFunc(azureHosts, func(suffix string) bool { return strings.HasSuffix(host, suffix) })
	a := address{base: base, official: strings.HasSuffix(host, ".api.openai.com")}
	a.azure = onAzure || base.Query().Has("api-version") || strings.Contains(base.Path, "/openai/deployments/")

	base.Path = strings.TrimRight(base.Path, "/")
	for name, api := range apis {
		if path, ok := strings.CutSuffix(base.Path, "/"+api.path); ok {
			base.Path = path
			a.namedAPI = name
			return a
		}
	}
	switch {
	case onAzure && (base.Path == "" || base.Path == "/openai" && base.RawQuery == ""):
		base.Path = "/openai/v1"
		base.RawQuery = "" // these routes refuse a dated api-version
	case base.Path == "":
		base.Path = "/v1"
	}
	return a
}

// authorize adds a key to a request's headers.
func (a address) authorize(h http.Header, key string) {
	if key == "" {
		return
	}
	h.Set("Authorization", "Bearer "+key)
	// Azure's dated routes take a bearer token only from Entra, and that is a JWT.
	if a.azure && !strings.HasPrefix(key, "eyJ") {
		h.Set("Api-Key", key)
	}
}
