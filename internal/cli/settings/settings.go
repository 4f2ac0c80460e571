// Package settings reads a server's settings from flags, WAKEFUL_ variables and the
// settings file, checks them, and opens the models and sandbox providers that they name.
//
// Each group of settings has a file, which defines its flags and its checks.
package settings

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/url"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
	"github.com/wakeful/wakeful/sandbox/kubernetes"
)

// Settings holds every setting. Each is a flag, a WAKEFUL_ variable and a key
// in the file, in that order of precedence, except that secrets are not flags:
// any user of the machine can read a command line.
type Settings struct {
	Flags      *pflag.FlagSet
	ServerFlag string // one on the command line that only a new server can obey

	ConfigFile, DataDir, Database, URL string

	API
	nodeSettings
	networkSettings
	modelSettings
	sandboxSettings
	workerSettings

	Programs map[string]wakeful.Program // the file's harnesses

	APIKey, VaultKey, OldVaultKey string
}

var (
	secretSettings = []string{"api-key", "anthropic-api-key", "anthropic-headers", "openai-api-key", "vault-key", "old-vault-key", "environment-key", "s3-access-key", "s3-secret-key"}
	clientSettings = []string{"config", "data", "url"}
	pathSettings   = []string{"data", "sandbox-mount", "script", "tls-cert", "tls-key", "docker-certs", "docker-hand", "kubernetes-config"}
)

// New adds the settings to a command's flags, except those named.
func New(flags *pflag.FlagSet, except ...string) *Settings {
	s := &Settings{Flags: pflag.NewFlagSet("", pflag.ContinueOnError)}
	f := s.Flags
	f.StringVar(&s.ConfigFile, "config", "", "a YAML `file` of settings (default: wakeful/config.yaml in your configuration folder)")
	f.StringVar(&s.DataDir, "data", defaultDataDir(), "the `folder` for the database and the sandboxes")
	f.StringVar(&s.Database, "database", "", "the `URL` of a PostgreSQL database, with no password (default: SQLite in the data folder)")
	s.API.addFlags(f)
	s.nodeSettings.addFlags(f)
	s.networkSettings.addFlags(f)
	s.modelSettings.addFlags(f)
	f.StringVar(&s.URL, "url", "", "the `URL` of a server to use, with WAKEFUL_API_KEY, instead of the local one")
	s.sandboxSettings.addFlags(f)
	s.workerSettings.addFlags(f)
	f.StringVar(&s.APIKey, "api-key", "", "")
	f.StringVar(&s.VaultKey, "vault-key", "", "")
	f.StringVar(&s.OldVaultKey, "old-vault-key", "", "")

	f.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(secretSettings, flag.Name) && !slices.Contains(except, flag.Name) && !slices.Contains(WorkerOnly, flag.Name) &&
			!slices.Contains(ServeOnly, flag.Name) {
			flags.AddFlag(flag)
		}
	})
	return s
}

// WithFlags is [New] for a command whose flags are only those named.
func WithFlags(cmd *cobra.Command, names ...string) *Settings {
	s := New(new(cobra.Command).Flags())
	for _, name := range names {
		cmd.Flags().AddFlag(s.Flags.Lookup(name))
	}
	return s
}

// Load fills in what the flags left out, and checks the result.
func (s *Settings) Load() error {
	err := s.checkCommandLine()
	s.Flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !slices.Contains(clientSettings, flag.Name) {
			s.ServerFlag = flag.Name
		}
		err = cmp.Or(err, s.fromEnvironment(flag))
	})
	if err != nil {
		return err
	}
	if err := s.fromFile(); err != nil {
		return err
	}
	// Users put Wakeful's own key in that variable for their SDK, and it must not be sent to Anthropic.
	if key := strings.TrimSpace(os.Getenv("ANTHROPIC_API_KEY")); key != s.APIKey && !strings.HasPrefix(key, datadir.KeyPrefix) {
		s.AnthropicAPIKey = cmp.Or(s.AnthropicAPIKey, key)
	}
	return s.check()
}

// checkCommandLine must run while only the flags are set.
func (s *Settings) checkCommandLine() error {
	var name string
	switch {
	case store.HasPassword(s.Database):
		name = "database"
	case hasLogin(s.WebSearch):
		name = "web-search"
	case hasLogin(s.AnthropicBaseURL):
		name = "anthropic-base-url"
	case hasLogin(s.OpenAIBaseURL):
		name = "openai-base-url"
	case hasLogin(s.URL):
		name = "url"
	default:
		return nil
	}
	return fmt.Errorf("--%s must not hold a password, because any user can read a command line; "+
		"put the URL in %s or the settings file", name, variableOf(name))
}

// hasLogin reports whether a URL has credentials. A user name alone counts, because tokens are
// often given that way.
func hasLogin(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.User != nil
}

func variableOf(setting string) string {
	return "WAKEFUL_" + strings.ToUpper(strings.ReplaceAll(setting, "-", "_"))
}

func (s *Settings) fromEnvironment(flag *pflag.Flag) error {
	name := variableOf(flag.Name)
	values := []string{strings.TrimSpace(os.Getenv(name))}
	if flag.Changed || values[0] == "" {
		return nil
	}
	if repeatable(flag) && slices.Contains(pathSettings, flag.Name) {
		values = filepath.SplitList(values[0])
	} else if repeatable(flag) {
		values = strings.Fields(values[0]) // they hold colons and commas
	}
	for _, value := range values {
		if err := set(flag, value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func repeatable(flag *pflag.Flag) bool {
	switch flag.Value.(type) {
	case pflag.SliceValue, *destinations:
		return true
	}
	return false
}

func set(flag *pflag.Flag, value string) error {
	flag.Changed = true
	err := flag.Value.Set(value)
	switch flag.Value.(type) {
	case *retention, *quotaSize: // their errors say what to write
		return err
	}
	if err == nil || repeatable(flag) {
		return err
	}
	return fmt.Errorf("%q is not a valid %s; the default is %s", value, flag.Value.Type(), flag.DefValue)
}

func (s *Settings) check() error {
	switch {
	case s.DataDir == "":
		return errors.New("there is no home folder to keep data in; name a folder with --data")
	case s.WebSearch == "anthropic" && s.AnthropicAPIKey == "":
		return errors.New("web-search: anthropic needs WAKEFUL_ANTHROPIC_API_KEY")
	case s.WebSearch != "anthropic" && checkURL("", s.WebSearch) != nil:
		return errors.New("web-search: must be anthropic, or the URL of a SearXNG, which begins with http:// or https://")
	}
	return cmp.Or(s.sandboxSettings.check(), s.API.check(), s.nodeSettings.check(), s.modelSettings.check(s.Flags), checkURL("url", s.URL))
}

// secretPaths lists the places that may hold keys, which no sandbox may see.
func (s *Settings) secretPaths() []string {
	own := []string{s.DataDir, s.ConfigFile}
	docker := []string{s.dockerCerts, os.Getenv("DOCKER_CONFIG"), os.Getenv("DOCKER_CERT_PATH"), os.Getenv("REGISTRY_AUTH_FILE")}
	paths := slices.Concat(own, docker, s.SecretFiles(), s.credentialFiles(), kubernetes.SecretFiles(s.kubernetes.Kubeconfig))
	return slices.DeleteFunc(paths, func(path string) bool { return path == "" })
}

func checkURL(name, value string) error {
	if u, err := url.Parse(value); value != "" && (err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https") {
		return fmt.Errorf("%s: must be a URL that begins with http:// or https://", name)
	}
	return nil
}

func defaultDataDir() string {
	home, err := os.UserHomeDir()
	switch xdg := os.Getenv("XDG_DATA_HOME"); {
	case filepath.IsAbs(xdg):
		return filepath.Join(xdg, "wakeful")
	case err != nil:
		return ""
	case runtime.GOOS == "darwin":
		return filepath.Join(home, "Library", "Application Support", "wakeful")
	}
	return filepath.Join(home, ".local", "share", "wakeful")
}

// ByteSize is a flag such as 512MiB.
type ByteSize int64

// Set parses a size.
func (b *ByteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	// The parser skips commas, which would read 1,5GB as 15GB.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("write a size such as 512MiB or 1.5GiB")
	}
	*b = ByteSize(n)
	return nil
}

func (b *ByteSize) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(*b)), " ", "") }

// Type implements pflag.Value.
func (*ByteSize) Type() string { return "size" }
