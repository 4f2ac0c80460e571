package api

import (
	"context"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/wakeful/wakeful/internal/testing/apispec"
)

var loadSpec = sync.OnceValues(func() (*apispec.Spec, error) { return apispec.Load(context.Background()) })

type roundTripFunc func(*http.Request) (*http.Response, error)

func (f roundTripFunc) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

// serveChecked serves a request and, if its route is one of Wakeful's own, holds the reply against the OpenAPI file.
func serveChecked(t *testing.T, h http.Handler, w *httptest.ResponseRecorder, r *http.Request) {
	if !strings.HasPrefix(r.URL.Path, apispec.OwnPrefix) {
		h.ServeHTTP(w, r)
		return
	}
	serve := roundTripFunc(func(r *http.Request) (*http.Response, error) {
		h.ServeHTTP(w, r)
		return w.Result(), nil
	})
	spec, err := loadSpec()
	if err != nil {
		t.Error(err)
		return
	}
	checked := &apispec.Transport{Spec: spec, Base: serve, Report: func(err error) { t.Error(err) }}
	resp, err := checked.RoundTrip(r)
	if err != nil {
		t.Error(err)
		return
	}
	resp.Body.Close()
}

func TestTheOpenAPIFileHasEveryOwnRoute(t *testing.T) {
	spec, err := loadSpec()
	if err != nil {
		t.Fatal(err)
	}
	parameter := regexp.MustCompile(`\{\w+\}`) // the file gives them longer names
	var served, described []string
	for _, pattern := range Routes() {
		if strings.Contains(pattern, "/wakeful/") {
			served = append(served, parameter.ReplaceAllString(pattern, "{}"))
		}
	}
	for _, operation := range spec.OwnOperations() {
		described = append(described, parameter.ReplaceAllString(operation.Pattern(), "{}"))
	}

	for _, route := range served {
		if !slices.Contains(described, route) {
			t.Errorf("%s is served; add it to internal/wire/openapi/openapi.yaml", route)
		}
	}
	for _, route := range described {
		if !slices.Contains(served, route) {
			t.Errorf("%s is in openapi.yaml, and is not served", route)
		}
	}
}
