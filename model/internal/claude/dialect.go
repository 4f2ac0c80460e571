package claude

import (
	"errors"
	"net/http"
	"regexp"
	"slices"

	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/toolschema"
)

var eagerRefused = regexp.MustCompile(`(?i)eager_?input_?streaming`)

// A dialect holds what a service has refused in a request's tools.
type dialect struct {
	noEager bool // Bedrock refuses it for older models, and so do some gateways
	schemas toolschema.Level
}

// amend reports whether it changed d in answer to failure. It undoes no change, so the
// resending ends.
func (d *dialect) amend(failure error) bool {
	c, refused := errors.AsType[*refusalError](failure)
	before := *d
	switch {
	case !refused || c.status == http.StatusTooManyRequests:
	case eagerRefused.MatchString(c.serviceMessage):
		d.noEager = true
	case toolschema.Refused.MatchString(c.serviceMessage):
		d.schemas = min(d.schemas+1, toolschema.Simplified)
	}
	return *d != before
}

// tools returns tools as the service takes them.
func (d dialect) tools(tools []model.Tool) []model.Tool {
	if d.noEager {
		tools = slices.Clone(tools)
		for i := range tools {
			tools[i].EagerInput = false
		}
	}
	return toolschema.Adapt(tools, d.schemas)
}
