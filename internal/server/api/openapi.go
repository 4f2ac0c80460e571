package api

import (
	"io"
	"net/http"

	"github.com/wakeful/wakeful/internal/wire/openapi"
)

func openAPIRoutes() map[string]handler {
	return map[string]handler{"GET /wakeful/v1/openapi.yaml": serveOpenAPI}
}

func serveOpenAPI(w http.ResponseWriter, r *request) error {
	if err := parseQuery(r).done(); err != nil {
		return err
	}
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = io.WriteString(paced{w, r}, openapi.YAML) // an error means that the client has left
	return nil
}
