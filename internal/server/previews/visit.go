package previews

import (
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/store"
)

const (
	tokenParameter = "wakeful_token"
	plainCookie    = "wakeful_preview"

	// Browsers let no other host set a cookie with this prefix, and take it only over HTTPS.
	secureCookie = "__Host-" + plainCookie
)

// A visit is a request to a preview's host name.
type visit struct {
	*http.Request
	origin     string // the preview's, as the client sees it
	cookieName string
	queryToken string
	query      string // without the token
}

func newVisit(r *http.Request, domain Domain) *visit {
	scheme := domain.schemeOf(r)
	v := &visit{Request: r, origin: scheme + "://" + strings.ToLower(r.Host), cookieName: plainCookie}
	if scheme == "https" {
		v.cookieName = secureCookie
	}
	// The rest of the query stays byte for byte, since servers such as Vite's read it as text.
	var kept []string
	for pair := range strings.SplitSeq(r.URL.RawQuery, "&") {
		if token, isToken := strings.CutPrefix(pair, tokenParameter+"="); isToken {
			v.queryToken = token
		} else {
			kept = append(kept, pair)
		}
	}
	v.query = strings.Join(kept, "&")
	return v
}

// hasToken tries every cookie of the name, because a page can add one of its own.
func (v *visit) hasToken(preview *store.PortPreview) bool {
	if v.queryToken != "" {
		return preview.Accepts(v.queryToken)
	}
	return slices.ContainsFunc(v.CookiesNamed(v.cookieName), func(c *http.Cookie) bool { return preview.Accepts(c.Value) })
}

// opensLink reports whether a browser is about to show a page whose URL holds the token.
// Other programs send the token with each request, and need no cookie.
func (v *visit) opensLink() bool {
	showsPage := v.Header.Get("Sec-Fetch-Mode") == "navigate" || strings.Contains(v.Header.Get("Accept"), "text/html")
	return v.queryToken != "" && showsPage
}

// tradeTokenForCookie redirects to the same URL without the token, which the page could read there.
func (v *visit) tradeTokenForCookie(w http.ResponseWriter, preview *store.PortPreview) {
	http.SetCookie(w, &http.Cookie{
		Name:     v.cookieName,
		Value:    v.queryToken,
		Path:     "/",
		MaxAge:   int(time.Until(preview.ExpiresAt.Time).Seconds()) + 1,
		Secure:   v.cookieName == secureCookie,
		HttpOnly: true,
		SameSite: http.SameSiteLaxMode,
	})
	location := v.origin + "/" + strings.TrimPrefix(v.URL.EscapedPath(), "/")
	if v.query != "" {
		location += "?" + v.query
	}
	w.Header().Set("Location", location)
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Set("Referrer-Policy", "no-referrer")
	w.WriteHeader(http.StatusTemporaryRedirect)
}

// isFromOtherPage reports whether another origin's page is using the browser's cookie. SameSite
// does not stop that, since all previews under one domain are one site. Following a link is allowed.
func (v *visit) isFromOtherPage() bool {
	if v.queryToken != "" {
		return false
	}
	site := v.Header.Get("Sec-Fetch-Site")
	if site == "" { // browsers leave it out over plain HTTP, and some do for WebSockets
		origin := v.Header.Get("Origin")
		return origin != "" && origin != v.origin
	}
	followsLink := v.Method == http.MethodGet && v.Header.Get("Sec-Fetch-Dest") == "document"
	return site != "same-origin" && site != "none" && !followsLink
}

func (v *visit) isWebSocket() bool { return strings.EqualFold(v.Header.Get("Upgrade"), "websocket") }
