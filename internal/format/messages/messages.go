// Package messages holds what every request to Anthropic's Messages API, or to an
// API like it, has in common.
package messages

import (
	"net/http"
	"strings"
)

// DefaultBaseURL is the address of Anthropic's own service.
const DefaultBaseURL = "https://api.anthropic.com"

// Version is the API's version that we speak. It is the one that the Go SDK in
// go.mod sends, which a test checks.
const Version = "2026-10-21"

// Header returns the headers that a request starts with.
func Header() http.Header {
	return http.Header{
		"Accept":            {"application/json"},
		"Anthropic-Version": {Version},
		"User-Agent":        {"wakeful"},
	}
}

// TrimBaseURL removes the "/v1" with which gateways often give their address.
func TrimBaseURL(baseURL string) string {
	return strings.TrimSuffix(strings.TrimRight(strings.TrimSpace(baseURL), "/"), "/v1")
}

// URL returns the address of a path, which is already escaped, under baseURL.
func URL(baseURL, path string) string {
	baseURL, _, _ = strings.Cut(baseURL, "?")
	return strings.TrimRight(baseURL, "/") + "/" + path
}
