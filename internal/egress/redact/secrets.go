package redact

import (
	"encoding/base64"
	"encoding/json"
	"html"
	"maps"
	"net/url"
	"slices"
	"strings"
)

// minEmbedded is the shortest secret that is sought inside longer base64. It
// leaves 54 bits to match, so chance matches are negligible.
const minEmbedded = 8

// Secrets returns a Replacer that turns each secret, a key of placeholders,
// into its placeholder. It also finds a secret that is escaped for a URL, JSON
// or HTML, or in base64, alone or inside a longer text. Every form becomes the
// plain placeholder, so base64 that held a secret no longer decodes.
func Secrets(placeholders map[string]string) *Replacer {
	secrets := slices.Sorted(maps.Keys(placeholders))
	var rules []rule
	// First the secrets themselves, in case one is a form of another.
	for _, secret := range secrets {
		rules = append(rules, rule{secret, placeholders[secret], secret})
	}
	for _, secret := range secrets {
		for _, form := range slices.Concat(inURL(secret), inJSON(secret), inHTML(secret), inBase64(secret)) {
			rules = append(rules, rule{form, placeholders[secret], secret})
		}
	}
	return compile(rules)
}

func inURL(s string) []string {
	query := url.QueryEscape(s)
	strict := strings.ReplaceAll(query, "+", "%20")
	path := url.URL{Path: s}
	return []string{query, strict, strings.ReplaceAll(strict, "%2F", "/"), url.PathEscape(s), path.EscapedPath()}
}

func inJSON(s string) []string {
	var forms []string
	for _, escapeHTML := range []bool{false, true} {
		var b strings.Builder
		encoder := json.NewEncoder(&b)
		encoder.SetEscapeHTML(escapeHTML)
		_ = encoder.Encode(s) // a string always encodes
		form := b.String()[1 : b.Len()-len("\"\n")]
		forms = append(forms, form, escapeSlashes(form))
	}
	return forms
}

func escapeSlashes(s string) string { return strings.ReplaceAll(s, "/", `\/`) }

// inHTML covers the ways in which common libraries spell the two quotes.
func inHTML(s string) []string {
	escaped := html.EscapeString(s)
	forms := []string{escaped}
	for _, apostrophe := range []string{"&#39;", "&#039;", "&#x27;", "&apos;", "'"} {
		forms = append(forms, strings.ReplaceAll(strings.ReplaceAll(escaped, "&#34;", "&quot;"), "&#39;", apostrophe))
	}
	return forms
}

func inBase64(s string) []string {
	var forms []string
	for _, encoding := range []*base64.Encoding{base64.StdEncoding, base64.URLEncoding} {
		whole := encoding.EncodeToString([]byte(s))
		forms = append(forms, whole, strings.TrimRight(whole, "="))
		for lead := 0; lead < 3 && len(s) >= minEmbedded; lead++ {
			// Only the characters whose six bits all come from the secret.
			text := encoding.EncodeToString(append(make([]byte, lead), s...))
			forms = append(forms, text[(8*lead+5)/6:8*(lead+len(s))/6])
		}
	}
	for _, form := range forms {
		forms = append(forms, escapeSlashes(form)) // as a JSON echo of a header may have it
	}
	return forms
}
