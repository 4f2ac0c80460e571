//go:build !linux

package guard

import (
	"context"

	"github.com/wakeful/wakeful/internal/guest/proc"
	"github.com/wakeful/wakeful/sandbox"
)

// A Guard does nothing on this system, where no guest runs.
type Guard struct{}

// Start returns a guard that does nothing.
func Start(context.Context, *proc.Tree, Config) *Guard { return &Guard{} }

// During runs a call.
func (*Guard) During(ctx context.Context, _ Call, run func(context.Context) sandbox.Result) sandbox.Result {
	return run(ctx)
}
