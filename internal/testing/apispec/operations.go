package apispec

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// An operation belongs to Managed Agents by the beta that it needs or, if it needs none, by its path.
var (
	ourBetas = regexp.MustCompile(`\b(managed-agents|agent-memory|dreaming|mcp-tunnels|webhooks)-\d`)
	ourPaths = regexp.MustCompile(`^/v1/(agents|sessions|environments|files|skills)\b`)
)

// Operations returns those of Managed Agents, such as "GET /v1/agents/{agent_id}?beta=true",
// but for their copies on Bedrock.
func (s *Spec) Operations() (all []string) {
	for path := range s.paths {
		for method := range child(s.paths, path) {
			operation := child(s.paths[path], method)
			ours := ourBetas.MatchString(fmt.Sprint(operation["x-anthropic-beta-required"])) || ourPaths.MatchString(path)
			if ours && operation["responses"] != nil && !strings.Contains(path, "bedrock=true") {
				all = append(all, strings.ToUpper(method)+" "+path)
			}
		}
	}
	slices.Sort(all)
	return all
}

// Operation names that of a request, as [Spec.Operations] does.
func (s *Spec) Operation(r *http.Request) string { return r.Method + " " + s.route(r.URL) }
