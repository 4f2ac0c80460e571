package tools

import (
	"strings"

	"github.com/wakeful/wakeful/internal/guest/clone"
	"github.com/wakeful/wakeful/internal/guest/stdiomcp"
	"github.com/wakeful/wakeful/internal/guest/toolspec"
)

// WritesDirectly reports whether a tool writes a file from within the guest, with no command.
func WritesDirectly(tool string) bool {
	return tool == toolspec.Write.Name || tool == toolspec.Edit.Name
}

// IsModel reports whether the caller of a tool is a model, and not an operator or the harness.
func (c Caller) IsModel(tool string) bool {
	return c.Thread != operatorThread && tool != clone.Tool && !strings.HasSuffix(c.Thread, stdiomcp.ListerSuffix)
}
