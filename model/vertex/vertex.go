// Package vertex serves Claude models through Google Cloud's Vertex AI, with the
// timeouts and the errors of package anthropic. It reads no credentials and dials
// nothing until its first request.
package vertex

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"time"

	"golang.org/x/oauth2/google"

	"github.com/wakeful/wakeful/internal/format/messages"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/claude"
	"github.com/wakeful/wakeful/model/internal/remote"
)

// A region becomes part of a host's name, and a project part of a path.
var (
	validRegion  = regexp.MustCompile(`^[a-z][a-z0-9-]{0,62}$`)
	validProject = regexp.MustCompile(`^[a-z0-9][a-z0-9.:-]{0,127}$`)
)

// Config holds a provider's settings. A zero field takes its default.
type Config struct {
	Project         string // default: GOOGLE_CLOUD_PROJECT, or the credentials'
	Region          string // default: "global"
	CredentialsFile string // default: Application Default Credentials
	BaseURL         string // with no path; default: the region's

	// As in [github.com/wakeful/wakeful/model/anthropic.Config].
	Headers                     http.Header
	Window, MaxOutputTokens     int
	ByteTimeout, ContentTimeout time.Duration
}

// New returns a provider that takes Vertex's model ids, and lists none. It is
// also a [model.Encoder].
func New(cfg Config) (model.Provider, error) {
	cfg.Region = cmp.Or(cfg.Region, "global")
	cfg.BaseURL = messages.TrimBaseURL(cfg.BaseURL)
	switch {
	case !validRegion.MatchString(cfg.Region):
		return nil, fmt.Errorf("the Vertex region %q is not a name such as global or us-east5", cfg.Region)
	case cfg.Project != "" && !validProject.MatchString(cfg.Project):
		return nil, fmt.Errorf("the Vertex project %q is not a project's id or number", cfg.Project)
	case cfg.BaseURL != "" && !isOrigin(cfg.BaseURL):
		return nil, errors.New("the Vertex address is not an http:// or https:// URL without a path")
	}
	return claude.NewOn(claude.Cloud{
		Authorize: (&account{cfg: cfg}).authorize,
		FixCredentials: "give the server a project and Google credentials with the role Vertex AI User, " +
			"in a file or by `gcloud auth application-default login`, and restart it",
		FixAddress: "check that the provider's project has it enabled in that region",
		Limits:     remote.Limits{RequestBytes: 30_000_000, ImageBytes: 5 << 20},
	}, claude.Config{
		Headers: cfg.Headers, Window: cfg.Window, MaxOutputTokens: cfg.MaxOutputTokens,
		ByteTimeout: cfg.ByteTimeout, ContentTimeout: cfg.ContentTimeout,
	}), nil
}

// isOrigin reports whether address has no path.
func isOrigin(address string) bool {
	u, err := url.Parse(address)
	return err == nil && remote.ValidURL(address) && u.Path == ""
}

type account struct {
	cfg         Config
	credentials *google.Credentials // once they are found; they cache and renew tokens
}

func (a *account) authorize(context.Context) (_ claude.Access, err error) {
	defer func() {
		if err != nil {
			a.credentials = nil // so that a new login or a corrected file is seen
		}
	}()
	if a.credentials == nil {
		if a.credentials, err = findCredentials(a.cfg.CredentialsFile); err != nil {
			return claude.Access{}, err
		}
	}
	project := cmp.Or(a.cfg.Project, os.Getenv("GOOGLE_CLOUD_PROJECT"), a.credentials.ProjectID)
	if !validProject.MatchString(project) {
		return claude.Access{}, errors.New("neither the provider nor GOOGLE_CLOUD_PROJECT names a project")
	}
	token, err := fetchToken(a.credentials)
	if err != nil {
		return claude.Access{}, err
	}
	address := func(modelID string) string {
		return fmt.Sprintf("%s/v1/projects/%s/locations/%s/publishers/anthropic/models/%s:streamRawPredict",
			cmp.Or(a.cfg.BaseURL, regionURL(a.cfg.Region)), project, a.cfg.Region, url.PathEscape(modelID))
	}
	return claude.BearerAccess(address, token.AccessToken), nil
}

func regionURL(region string) string {
	switch region {
	case "global":
		return "https://aiplatform.googleapis.com"
	case "us", "eu": // these span several regions
		return "https://aiplatform." + region + ".rep.googleapis.com"
	default:
		return "https://" + region + "-aiplatform.googleapis.com"
	}
}
