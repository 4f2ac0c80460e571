package cli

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

	"github.com/wakeful/wakeful/internal/store"
	"github.com/wakeful/wakeful/internal/store/datadir"
)

// settings holds every setting. Each is a flag, a WAKEFUL_ variable and a key
// in the file, in that order of precedence, except that secrets are not flags:
// any user of the machine can read a command line.
type settings struct {
	all        *pflag.FlagSet
	serverFlag string // one on the command line that only a new server can obey

	config, data, database, url string

	apiSettings
	nodeSettings
	networkSettings
	modelSettings
	sandboxSettings
	workerSettings

	apiKey, vaultKey, oldVaultKey string
}

var (
	secretSettings = []string{"api-key", "anthropic-api-key", "anthropic-headers", "openai-api-key", "vault-key", "old-vault-key", "environment-key", "s3-access-key", "s3-secret-key"}
	clientSettings = []string{"config", "data", "url"}
	pathSettings   = []string{"data", "sandbox-mount", "script", "tls-cert", "tls-key", "docker-certs", "docker-hand", "kubernetes-config"}
)

// newSettings adds the settings to a command's flags, but for those named.
func newSettings(flags *pflag.FlagSet, except ...string) *settings {
	s := &settings{all: pflag.NewFlagSet("", pflag.ContinueOnError)}
	f := s.all
	f.StringVar(&s.config, "config", "", "a YAML `file` of settings (default: wakeful/config.yaml in your configuration folder)")
	f.StringVar(&s.data, "data", defaultDataDir(), "the `folder` for the database and the sandboxes")
	f.StringVar(&s.database, "database", "", "the `URL` of a PostgreSQL database, with no password (default: SQLite in the data folder)")
	s.apiSettings.addFlags(f)
	s.nodeSettings.addFlags(f)
	s.networkSettings.addFlags(f)
	s.modelSettings.addFlags(f)
	f.StringVar(&s.url, "url", "", "the `URL` of a server to use, with WAKEFUL_API_KEY, instead of the local one")
	s.sandboxSettings.addFlags(f)
	s.workerSettings.addFlags(f)
	f.StringVar(&s.apiKey, "api-key", "", "")
	f.StringVar(&s.vaultKey, "vault-key", "", "")
	f.StringVar(&s.oldVaultKey, "old-vault-key", "", "")

	f.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(secretSettings, flag.Name) && !slices.Contains(except, flag.Name) && !slices.Contains(workerOnly, flag.Name) &&
			!slices.Contains(serveOnly, flag.Name) {
			flags.AddFlag(flag)
		}
	})
	return s
}

// someSettings is [newSettings] for a command whose flags are only those named.
func someSettings(cmd *cobra.Command, names ...string) *settings {
	s := newSettings(new(cobra.Command).Flags())
	for _, name := range names {
		cmd.Flags().AddFlag(s.all.Lookup(name))
	}
	return s
}

// load fills in what the flags left out, and checks the result.
func (s *settings) load() error {
	err := s.checkCommandLine()
	s.all.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed && !slices.Contains(clientSettings, flag.Name) {
			s.serverFlag = flag.Name
		}
		err = cmp.Or(err, s.fromEnvironment(flag))
	})
	if err != nil {
		return err
	}
	if err := s.fromFile(); err != nil {
		return err
	}
	// Users put Wakeful's key in that variable for their SDK, and it must not
	// be sent to Anthropic.
	if key := strings.TrimSpace(os.Getenv("ANTHROPIC_API_KEY")); key != s.apiKey && !strings.HasPrefix(key, datadir.KeyPrefix) {
		s.anthropicAPIKey = cmp.Or(s.anthropicAPIKey, key)
	}
	return s.check()
}

// checkCommandLine must run while only the flags are set.
func (s *settings) checkCommandLine() error {
	var name string
	switch {
	case store.HasPassword(s.database):
		name = "database"
	case hasLogin(s.webSearch):
		name = "web-search"
	case hasLogin(s.anthropicBaseURL):
		name = "anthropic-base-url"
	case hasLogin(s.openAIBaseURL):
		name = "openai-base-url"
	case hasLogin(s.url):
		name = "url"
	default:
		return nil
	}
	return fmt.Errorf("--%s must not hold a password, because any user can read a command line; "+
		"put the URL in %s or the settings file", name, variableOf(name))
}

// hasLogin counts a lone user too, since that is how a token is often given.
func hasLogin(address string) bool {
	u, err := url.Parse(address)
	return err == nil && u.User != nil
}

func variableOf(setting string) string {
	return "WAKEFUL_" + strings.ToUpper(strings.ReplaceAll(setting, "-", "_"))
}

func (s *settings) fromEnvironment(flag *pflag.Flag) error {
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

func (s *settings) check() error {
	switch {
	case s.data == "":
		return errors.New("there is no home folder to keep data in; name a folder with --data")
	case s.webSearch == "anthropic" && s.anthropicAPIKey == "":
		return errors.New("web-search: anthropic needs WAKEFUL_ANTHROPIC_API_KEY")
	case s.webSearch != "anthropic" && checkURL("", s.webSearch) != nil:
		return errors.New("web-search: must be anthropic, or the URL of a SearXNG, which begins with http:// or https://")
	}
	return cmp.Or(s.sandboxSettings.check(), s.apiSettings.check(), s.nodeSettings.check(), s.modelSettings.check(s.all), checkURL("url", s.url))
}

// secretPaths lists the places that may hold keys, which no sandbox may see.
func (s *settings) secretPaths() []string {
	paths := slices.Concat(s.secretFiles(), s.credentialFiles(), []string{s.data})
	return append(paths, slices.DeleteFunc([]string{s.config, s.dockerCerts}, func(path string) bool { return path == "" })...)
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

// byteSize is a flag such as 512MiB.
type byteSize int64

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	// The parser skips commas, which would read 1,5GB as 15GB.
	if err != nil || n > math.MaxInt64 || strings.Contains(text, ",") {
		return errors.New("write a size such as 512MiB or 1.5GiB")
	}
	*b = byteSize(n)
	return nil
}

func (b *byteSize) String() string { return strings.ReplaceAll(humanize.IBytes(uint64(*b)), " ", "") }

func (*byteSize) Type() string { return "size" }
