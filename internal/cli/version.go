package cli

import (
	"cmp"
	"fmt"
	"regexp"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/wakeful/wakeful/internal/cli/terminal"
)

// A build is what the Go toolchain recorded about a program.
type build struct {
	Version  string `json:"version"`
	Commit   string `json:"commit,omitempty"`
	Go       string `json:"go"`
	Platform string `json:"platform"`
}

func thisBuild() build {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		info = new(debug.BuildInfo)
	}
	return buildOf(info)
}

var pseudoVersion = regexp.MustCompile(`[-.]\d{14}-([0-9a-f]{12})$`)

func buildOf(info *debug.BuildInfo) build {
	b := build{Version: cmp.Or(info.Main.Version, "(devel)"), Go: runtime.Version(), Platform: runtime.GOOS + "/" + runtime.GOARCH}
	// `go install` builds from a module's zip, where the commit is known only from a pseudo-version.
	if match := pseudoVersion.FindStringSubmatch(b.Version); match != nil {
		b.Commit = match[1]
	}
	for _, setting := range info.Settings {
		if setting.Key == "vcs.revision" {
			b.Commit = setting.Value
		}
	}
	return b
}

func (b build) String() string {
	commit := ""
	if b.Commit != "" {
		commit = fmt.Sprintf(" commit %.12s", b.Commit)
	}
	return fmt.Sprintf("wakeful %s%s %s %s", b.Version, commit, b.Go, b.Platform)
}

// addVersion gives root the command, and a flag that prints the same line.
func addVersion(root *cobra.Command) {
	b, p := thisBuild(), new(terminal.Printer)
	cmd := &cobra.Command{
		Use:     "version",
		Short:   "Print this program's version, commit, Go version and platform",
		Example: "  wakeful version\n  wakeful version --json",
		Args:    cobra.NoArgs,
		RunE:    func(*cobra.Command, []string) error { return p.Result(b, b.String()) },
	}
	p.AddFlag(cmd)
	root.AddCommand(cmd)

	// Cobra's own flag would need a template. With text/template in use, Go's linker must keep every method.
	wanted := root.Flags().Bool("version", false, "print the version")
	root.RunE = func(*cobra.Command, []string) error {
		if *wanted {
			return p.Result(b, b.String())
		}
		return root.Help()
	}
}
