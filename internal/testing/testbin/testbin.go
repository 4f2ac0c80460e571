// Package testbin builds this module's programs for tests.
package testbin

import (
	"context"
	"fmt"
	"os/exec"
	"path"
	"path/filepath"
	"runtime/debug"
	"slices"
)

const module = "github.com/wakeful/wakeful/"

// Build puts a program such as "cmd/wakeful" into dir, and returns its path.
// The program has the race detector if the running test has it.
func Build(ctx context.Context, dir, pkg string) (string, error) {
	program := filepath.Join(dir, path.Base(pkg))
	// Linking takes seconds. go build does it every time, while go run keeps the
	// result in the build cache. So this has go run hand the program to cp.
	build := exec.CommandContext(ctx, "go", "run", fmt.Sprint("-race=", Race()), "-exec", "cp", module+pkg, program)
	output, err := build.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("build %s: %w\n%s", pkg, err, output)
	}
	return program, nil
}

// Race reports whether the running test has the race detector.
func Race() bool {
	info, ok := debug.ReadBuildInfo()
	return ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}
