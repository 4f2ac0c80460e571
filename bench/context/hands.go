package main

import (
	"context"
	"fmt"

	"github.com/tidwall/gjson"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// hands is a sandbox provider and its one hand. It lists the real tools, runs
// nothing, and answers each command with its step's output.
type hands struct{ workload }

func (hands) Tools() []sandbox.Tool                                           { return guest.Tools() }
func (h hands) Provision(context.Context, sandbox.Spec) (sandbox.Hand, error) { return h, nil }
func (h hands) Join(context.Context, string) (sandbox.Hand, error)            { return h, nil }
func (hands) Stop(context.Context, string) error                              { return nil }
func (hands) Destroy(context.Context, string) error                           { return nil }

func (hands) Instance() string { return "only" }
func (hands) Alive() bool      { return true }
func (hands) Close() error     { return nil }

func (h hands) Execute(_ context.Context, call sandbox.Call) (sandbox.Result, error) {
	var n int
	_, err := fmt.Sscanf(gjson.GetBytes(call.Input, "command").Str, "step %d", &n)
	return sandbox.Result{Content: []model.Block{model.TextBlock(h.step(n).output)}}, err
}
