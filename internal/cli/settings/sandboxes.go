package settings

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful/internal/guest"
	"github.com/wakeful/wakeful/internal/hands"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/sandbox"
	"github.com/wakeful/wakeful/sandbox/docker"
	"github.com/wakeful/wakeful/sandbox/local"
)

const defaultProcesses = 1024

// sandboxSettings say where tools run, and within which limits.
type sandboxSettings struct {
	sandboxes        []string // the providers, the default first
	sandboxMounts    []string
	sandboxImages    []string
	sandboxEnv       []string
	sandboxMemory    ByteSize
	sandboxProcesses int
	SandboxGrace     time.Duration
	SandboxIdle      time.Duration
	SandboxBusy      time.Duration
	WorkspaceSize    ByteSize

	MaxSandboxes, MaxSandboxesPerWorkspace int

	dockerHost, dockerCerts, dockerRuntime, dockerHand string
	dockerImages                                       []string
	dockerCPUs                                         float64

	kubernetes kubernetesSettings

	openedLocal bool
}

func (s *sandboxSettings) addFlags(f *pflag.FlagSet) {
	s.sandboxMemory = 4 << 30
	s.WorkspaceSize = hands.DefaultWorkdirSize
	f.StringArrayVar(&s.sandboxes, "sandbox", nil,
		"a `provider`: local, docker, kubernetes (not for a worker), or none for no isolation at all (repeatable, the default first; default: local, or docker where that is blocked)")
	f.StringArrayVar(&s.sandboxMounts, "sandbox-mount", nil, "a further host `folder` to show read-only in local sandboxes (repeatable)")
	f.StringArrayVar(&s.sandboxImages, "sandbox-image", nil,
		"an `image` or tar file that local sandboxes may have as their root, or host (repeatable, the default first; default: host)")
	f.StringArrayVar(&s.sandboxEnv, "sandbox-env", nil, "a variable `NAME=VALUE` for all sandboxes, such as a package mirror's address (repeatable)")
	f.Var(&s.sandboxMemory, "sandbox-memory", "the memory of one sandbox")
	f.IntVar(&s.sandboxProcesses, "sandbox-processes", defaultProcesses, "the processes and threads of one sandbox")
	f.DurationVar(&s.SandboxGrace, "sandbox-grace", 10*time.Minute, "how long a sandbox waits for a server to come back")
	f.DurationVar(&s.SandboxIdle, "sandbox-idle", hands.DefaultIdleAfter, "how long a sandbox runs on with no turn and no job at work")
	f.DurationVar(&s.SandboxBusy, "sandbox-busy", hands.DefaultBusyLimit, "how long jobs that are at work keep a sandbox running after its session's last turn")
	f.IntVar(&s.MaxSandboxes, "max-sandboxes", hands.DefaultMaxLive, "how many sandboxes may run at once")
	f.IntVar(&s.MaxSandboxesPerWorkspace, "max-sandboxes-per-workspace", 0, "how many of those one workspace may have (default: all)")
	f.Var(&s.WorkspaceSize, "workspace-size", "the size limit of one workspace")
	f.StringVar(&s.dockerHost, "docker-host", "", "the engine's `address`, unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST (default: the engine that the docker command uses)")
	f.StringVar(&s.dockerCerts, "docker-certs", "", "a `folder` with ca.pem, cert.pem and key.pem for a tcp:// engine")
	f.StringArrayVar(&s.dockerImages, "docker-image", nil, "an `image` that environments may choose (repeatable, the default first; default: "+guest.DefaultImage+")")
	f.StringVar(&s.dockerRuntime, "docker-runtime", "", "the `name` of another runtime of the engine's, such as runsc for gVisor")
	f.StringVar(&s.dockerHand, "docker-hand", "", "the `file` of a Linux build of Wakeful, to run in containers (default: this program)")
	f.Float64Var(&s.dockerCPUs, "docker-cpus", 0, "the `processors` of one container (default: all)")
	s.kubernetes.addFlags(f)
}

// onHost reports whether a provider's sandboxes are processes of this machine, and not containers.
func onHost(provider string) bool { return provider == "local" || provider == "none" }

func (s *sandboxSettings) check() error {
	for i, name := range s.sandboxes {
		if !onHost(name) && name != "docker" && name != "kubernetes" {
			return fmt.Errorf("sandbox: %q is not a provider; use local, docker, kubernetes, or none for no isolation", name)
		}
		if slices.ContainsFunc(s.sandboxes[:i], func(other string) bool { return other == name || onHost(other) && onHost(name) }) {
			return errors.New("sandbox: name each provider once, and not both local and none")
		}
	}
	switch containersOnly := len(s.sandboxes) > 0 && !slices.ContainsFunc(s.sandboxes, onHost); {
	case s.sandboxProcesses <= 0, s.SandboxGrace <= 0, s.sandboxMemory <= 0:
		return errors.New("sandbox-memory, sandbox-processes and sandbox-grace must be above zero")
	case s.SandboxIdle <= 0, s.SandboxBusy <= 0, s.MaxSandboxes <= 0, s.WorkspaceSize <= 0:
		return errors.New("sandbox-idle, sandbox-busy, max-sandboxes and workspace-size must be above zero")
	case s.MaxSandboxesPerWorkspace < 0:
		return errors.New("max-sandboxes-per-workspace must not be negative")
	case s.sandboxImages != nil && containersOnly:
		return errors.New("sandbox-image: that is for local sandboxes; a container's is docker-image or kubernetes-image")
	case s.sandboxMounts != nil && containersOnly:
		return errors.New("sandbox-mount: a container is shown none of this machine's folders; put the files in its image")
	case s.sandboxProcesses != defaultProcesses && slices.Equal(s.sandboxes, []string{"kubernetes"}):
		return errors.New("sandbox-processes: a pod cannot set its own limit on processes; set the kubelet's podPidsLimit")
	}
	return nil
}

// A describedProvider can tell the operator how it isolates.
type describedProvider interface {
	sandbox.Provider
	Describe() string
}

// Sandboxes are those that the settings name, once they are open.
type Sandboxes struct {
	Default sandbox.Provider
	ByName  map[string]sandbox.Provider
	Lines   []string // that describe them
}

// OpenSandboxes opens the providers. Each keeps to its own folder under dir,
// whichever is the default, so that changing their order loses nothing.
func (s *Settings) OpenSandboxes(ctx context.Context, dir string) (all Sandboxes, err error) {
	all.ByName = map[string]sandbox.Provider{}
	names := s.sandboxes
	if len(names) == 0 {
		names = []string{"local"}
	}
	for _, name := range names {
		p, err := s.openSandbox(ctx, name, dir)
		note := ""
		if len(s.sandboxes) == 0 && errors.Is(err, local.ErrUnavailable) {
			blocker := err
			if p, err = s.openSandbox(ctx, "docker", dir); errors.Is(err, docker.ErrNoEngine) {
				err = blocker
			} else if err != nil {
				err = fmt.Errorf("%w\nDocker answers, but will not do either: %w", blocker, err)
			}
			name = "docker"
			note = " (chosen because this machine cannot start local ones; --sandbox local says why)"
		}
		if err != nil {
			return all, err
		}
		all.Default = cmp.Or[sandbox.Provider](all.Default, p)
		all.ByName[name] = p
		s.openedLocal = s.openedLocal || name == "local"
		all.Lines = append(all.Lines, p.Describe()+note)
	}
	return all, nil
}

// OpenedLocal reports whether [Settings.OpenSandboxes] has opened local sandboxes, and not fallen back on Docker.
func (s *Settings) OpenedLocal() bool { return s.openedLocal }

func (s *Settings) openSandbox(ctx context.Context, name, dir string) (describedProvider, error) {
	if name == "kubernetes" {
		return s.openKubernetes(ctx)
	}
	if onHost(name) {
		if s.sandboxImages != nil {
			defer time.AfterFunc(3*time.Second, func() { fmt.Fprintln(os.Stderr, "Unpacking the sandboxes' images, which is done once") }).Stop()
		}
		return local.New(ctx, local.Config{
			Dir: filepath.Join(dir, "sandboxes"), Hide: s.secretPaths(),
			Mounts: s.sandboxMounts, Env: s.sandboxEnv, Unisolated: name == "none",
			Memory: int64(s.sandboxMemory), Processes: s.sandboxProcesses, Grace: s.SandboxGrace, WorkspaceSize: int64(s.WorkspaceSize),
			Images: s.sandboxImages, Keychain: authn.DefaultKeychain,
		})
	}
	engine, err := docker.FindEngine(s.dockerHost, s.dockerCerts, os.Getenv)
	if err != nil {
		return nil, err
	}
	named := len(s.sandboxes) > 0 || s.dockerHost != "" || os.Getenv("DOCKER_HOST") != ""
	if !named && !strings.HasPrefix(engine.Host, "unix://") {
		// The current context may be any machine, and nobody has asked for sandboxes there.
		return nil, docker.ErrNoEngine
	}
	return docker.New(ctx, docker.Config{
		Host: engine.Host, TLS: engine.TLS, Keychain: authn.DefaultKeychain, Dir: datadir.Docker(dir),
		Images: s.dockerImages, Runtime: s.dockerRuntime, Hand: s.dockerHand, CPUs: s.dockerCPUs, Env: s.sandboxEnv,
		Memory: int64(s.sandboxMemory), Processes: s.sandboxProcesses, Grace: s.SandboxGrace, WorkspaceSize: int64(s.WorkspaceSize),
	})
}

// Describe returns the text for the start-up banner, indented to its twelfth column.
func (p Sandboxes) Describe() string { return strings.Join(p.Lines, "\n           ") }
