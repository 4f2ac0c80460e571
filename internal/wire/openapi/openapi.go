// Package openapi holds the OpenAPI file of the routes under /wakeful/v1. The server
// serves it, and the tests hold replies against it.
package openapi

import _ "embed" // for the file

// YAML is the file.
//
//go:embed openapi.yaml
var YAML string
