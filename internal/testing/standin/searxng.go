package standin

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
)

// SearXNG serves an instance's /search, with the checks of the real one's source.
type SearXNG struct {
	Pages    []Page      // their dates are as in 2030-01-31T09:00:00
	Failed   [][2]string // engines that did not answer, and why
	HTMLOnly bool        // as in the default settings
}

var searxLanguage = regexp.MustCompile(`^([a-z]{2,3}(-[a-zA-Z]{2})?|auto)$`)

func (s SearXNG) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	reply := func(status int, body object) {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(body) // fails only if the client has left
	}
	switch query, language := r.FormValue("q"), r.FormValue("language"); {
	case r.URL.Path != "/search":
		http.NotFound(w, r)
	case r.FormValue("format") != "json":
		_, _ = w.Write([]byte("<!DOCTYPE html><title>SearXNG</title>"))
	case s.HTMLOnly:
		http.Error(w, "Forbidden", http.StatusForbidden)
	case query == "":
		reply(http.StatusBadRequest, object{"error": "No query"})
	case r.Form.Has("language") && !searxLanguage.MatchString(language):
		reply(http.StatusBadRequest, object{"error": "Invalid value for parameter language"})
	case strings.Contains(" "+query, " !!"):
		http.Redirect(w, r, "https://engine.example/", http.StatusFound)
	default:
		reply(http.StatusOK, object{
			"query": query, "results": s.results(), "unresponsive_engines": append([][2]string{}, s.Failed...),
			"answers": []any{}, "corrections": []any{}, "infoboxes": []any{}, "suggestions": []any{},
		})
	}
}

func (s SearXNG) results() []object {
	results := []object{}
	for _, p := range s.Pages {
		result := object{"title": p.Title, "url": p.URL, "content": p.Text, "publishedDate": nil, "engine": "standin", "score": 1.0}
		if p.Date != "" {
			result["publishedDate"] = p.Date
		}
		results = append(results, result)
	}
	return results
}
