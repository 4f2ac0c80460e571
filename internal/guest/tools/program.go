package tools

import (
	"context"
	"encoding/json"
	"fmt"

	"github.com/wakeful/wakeful/internal/guest/program"
	"github.com/wakeful/wakeful/internal/guest/shell"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	usualGatewayHost = "127.0.0.1"
	// spareGatewayHost serves a sandbox in which the usual address stands for the server's
	// machine, and so must go on using the proxy.
	spareGatewayHost = "127.87.75.1"
)

func newPrograms(workdir string, shells *shell.Pool) *program.Programs {
	gatewayHost := func() string {
		if shells.UsesProxyFor(usualGatewayHost) {
			return spareGatewayHost
		}
		return usualGatewayHost
	}
	return program.New(program.Launcher{Workdir: workdir, GatewayHost: gatewayHost, Start: shells.StartProgram})
}

// Programs returns the agent programs that calls of [program.Tool] have started.
func (s *Set) Programs() *program.Programs { return s.programs }

// runProgram serves [program.Tool].
func (s *Set) runProgram(ctx context.Context, caller Caller, raw []byte) (sandbox.Result, error) {
	var in program.Input
	if err := json.Unmarshal(raw, &in); err != nil {
		return sandbox.Result{}, fmt.Errorf("invalid input for %s: %w", program.Tool, err)
	}
	if err := ctx.Err(); err != nil {
		return sandbox.Result{}, err
	}
	output, err := s.programs.Run(caller.Session, in)
	if err != nil {
		return sandbox.Result{}, err
	}
	encoded, err := json.Marshal(output)
	return text(string(encoded)), err
}
