package guest

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/wakeful/wakeful/internal/guest/checkpoint"
	"github.com/wakeful/wakeful/sandbox"
)

const (
	// ProxyPort is the same in every isolated sandbox, so that an address which a
	// command has written down outlasts a restart.
	ProxyPort = 7421

	// Threads is how many threads the guest may have beyond the limit on processes. A Go
	// program crashes if it is refused a thread, so commands must hit the limit first.
	Threads = 256

	// DefaultImage is for containers and pods. It is an official image, with bash, git, curl,
	// a compiler and pip. None has npm too, so an environment that needs it gets it from apt.
	DefaultImage = "python:3.13-bookworm"

	// DefaultGrace is how long a guest runs on with no link.
	DefaultGrace = 10 * time.Minute

	// GitConfig is the system-wide Git configuration in every sandbox, so that a commit needs
	// no set-up.
	GitConfig = "[user]\n\tname = Agent\n\temail = agent@example.com\n"

	// Below these the guest and a shell leave no room for a command.
	minMemory    = 64 << 20
	minProcesses = 64
)

var assignment = regexp.MustCompile(`^[A-Za-z_]\w*=[^\x00]*$`)

// Settle fills in the defaults of the settings that all sandbox providers share, and
// validates them. Its errors name the flags.
func Settle(memory *int64, processes *int, size *int64, grace *time.Duration, env []string) error {
	*memory = cmp.Or(*memory, 4<<30)
	*processes = cmp.Or(*processes, 1024)
	*size = cmp.Or(*size, 10<<30)
	*grace = cmp.Or(*grace, DefaultGrace)
	badEnv := slices.IndexFunc(env, func(v string) bool { return !assignment.MatchString(v) })
	switch {
	case *memory < minMemory:
		return fmt.Errorf("a sandbox cannot run in %d bytes: set --sandbox-memory to %s or more", *memory, checkpoint.Size(minMemory))
	case *processes < minProcesses:
		return fmt.Errorf("a sandbox cannot run with %d processes and threads: set --sandbox-processes to %d or more", *processes, minProcesses)
	case *size < 0:
		return errors.New("the size limit is negative: set --workspace-size to a size such as 10GiB")
	case *grace < 0:
		return fmt.Errorf("the grace period %s is negative: set --sandbox-grace to a duration such as 10m", *grace)
	case badEnv >= 0:
		return fmt.Errorf("--sandbox-env %.40q: write NAME=VALUE, with letters, digits and underscores in the name", env[badEnv])
	}
	return nil
}

var validID = regexp.MustCompile(`^\w+$`)

// CheckID rejects an id that could not be part of a folder's or a container's name.
func CheckID(id string) error {
	if len(id) > 200 || !validID.MatchString(id) {
		return fmt.Errorf("%q is not a sandbox id: use 1 to 200 letters, digits and underscores", id)
	}
	return nil
}

var validLayer = regexp.MustCompile(`^[0-9a-f]+$`)

// CheckLayer rejects an invalid layer name.
func CheckLayer(name string) error {
	if len(name) != 32 || !validLayer.MatchString(name) {
		return fmt.Errorf("%.100q is not the name of a layer, which is 32 hexadecimal digits", name)
	}
	return nil
}

// CheckSpec rejects a spec whose layer or mount names are not safe to use as folder names.
func CheckSpec(spec sandbox.Spec) error {
	for _, m := range spec.Mounts {
		if !fs.ValidPath(m.Name) || m.Name == "." || len(spec.Mounts) > len(folders{}) {
			return fmt.Errorf("%.100q is not one of at most %d folders below /mnt", m.Name, len(folders{}))
		}
	}
	if spec.Layer == "" {
		return nil
	}
	return CheckLayer(spec.Layer)
}

// Try checks a new sandbox by running a command, which must print "ready".
func (l *Link) Try(ctx context.Context, command string) error { return Try(ctx, l, command) }

// Try checks a new sandbox by running a command, which must print "ready".
func Try(ctx context.Context, hand sandbox.Hand, command string) error {
	input, _ := json.Marshal(map[string]string{"command": command}) // any text can be encoded
	result, err := hand.Execute(ctx, sandbox.Call{ID: "probe", Name: "bash", Input: input, Session: "probe"})
	var output strings.Builder
	for _, block := range result.Content {
		output.WriteString(block.Text)
	}
	if err == nil && !strings.HasPrefix(output.String(), "ready") {
		return fmt.Errorf("a trial command gave %q", output.String())
	}
	return err
}
