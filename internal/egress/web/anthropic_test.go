package web

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/standin"
)

func TestExtraHeadersAreSentAndHiddenOnlyInErrors(t *testing.T) {
	backEnd := must(Anthropic(modelKey, "http://models.example", http.Header{"X-Team": {"research"}}))
	echo := newSite(t, func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(http.StatusBadRequest)
		fmt.Fprintf(w, `{"error":{"message":"no team %s here"}}`, r.Header.Get("X-Team"))
	})
	wantError(t, echo.search(backEnd, "keys"), "no team [redacted] here")

	pages := []standin.Page{{Title: "New research", URL: "https://a.example"}}
	found := newSite(t, standin.WebSearch{Key: modelKey, Pages: pages}.ServeHTTP)
	wantText(t, found.search(backEnd, "keys"), "1. New research\nURL: https://a.example")
}
