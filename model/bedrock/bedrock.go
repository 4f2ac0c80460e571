// Package bedrock serves Claude models through Amazon Bedrock, with the timeouts
// and the errors of package anthropic. It reads no credentials and dials nothing
// until its first request.
package bedrock

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"regexp"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	v4 "github.com/aws/aws-sdk-go-v2/aws/signer/v4"
	awshttp "github.com/aws/aws-sdk-go-v2/aws/transport/http"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/wakeful/wakeful/internal/format/messages"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/model/internal/claude"
	"github.com/wakeful/wakeful/model/internal/remote"
)

// A region becomes part of a host's name.
var validRegion = regexp.MustCompile(`^[a-z][a-z0-9-]{0,62}$`)

// Config holds a provider's settings. A zero field takes its default.
type Config struct {
	Region  string // default: AWS_REGION, or the profile's
	Profile string // in the shared AWS files; default: the usual chain of credentials
	BaseURL string // default: the region's
	APIKey  string // a Bedrock API key, in place of the chain; default: AWS_BEARER_TOKEN_BEDROCK

	// As in [github.com/wakeful/wakeful/model/anthropic.Config].
	Headers                     http.Header
	Window, MaxOutputTokens     int
	ByteTimeout, ContentTimeout time.Duration
}

// New returns a provider that takes Bedrock's model ids, and lists none. It is
// also a [model.Encoder].
func New(cfg Config) (model.Provider, error) {
	cfg.APIKey = strings.TrimSpace(cfg.APIKey)
	switch {
	case cfg.Region != "" && !validRegion.MatchString(cfg.Region):
		return nil, fmt.Errorf("the Bedrock region %q is not a name such as us-east-1", cfg.Region)
	case cfg.BaseURL != "" && !remote.ValidURL(cfg.BaseURL):
		return nil, errors.New("the Bedrock address is not an http:// or https:// URL")
	case !remote.ValidKey(cfg.APIKey):
		return nil, errors.New("the Bedrock API key holds a line break or another stray character")
	}
	return claude.NewOn(claude.Cloud{
		Authorize: (&account{cfg: cfg}).authorize,
		Rewrite:   rewrite,
		Events:    events,
		FixCredentials: "give the server a region and either a Bedrock API key or AWS credentials " +
			"that allow bedrock:InvokeModelWithResponseStream on this model, and restart it",
		FixAddress: "check that the provider's region offers it",
		Limits:     remote.Limits{RequestBytes: 20_000_000, ImageBytes: 5 << 20},
	}, claude.Config{
		Headers: cfg.Headers, Window: cfg.Window, MaxOutputTokens: cfg.MaxOutputTokens,
		ByteTimeout: cfg.ByteTimeout, ContentTimeout: cfg.ContentTimeout,
	}), nil
}

type account struct {
	cfg   Config
	chain *aws.Config // once it is loaded; it caches and renews credentials
}

func (a *account) authorize(ctx context.Context) (claude.Access, error) {
	access, err := a.access(ctx)
	if err != nil {
		a.chain = nil // so that a new login or a corrected file is seen
	}
	return access, err
}

func (a *account) access(ctx context.Context) (claude.Access, error) {
	key := cmp.Or(a.cfg.APIKey, strings.TrimSpace(os.Getenv("AWS_BEARER_TOKEN_BEDROCK")))
	if key != "" && a.cfg.Region != "" {
		return claude.BearerAccess(a.address(a.cfg.Region), key), nil
	}
	if err := a.load(ctx); err != nil {
		return claude.Access{}, err
	}
	if key != "" {
		return claude.BearerAccess(a.address(a.chain.Region), key), nil
	}
	c, err := a.chain.Credentials.Retrieve(ctx)
	if err != nil {
		return claude.Access{}, explain(err, "the AWS chain has none, or they have expired")
	}
	region := a.chain.Region
	sign := func(req *http.Request, body []byte) error {
		return v4.NewSigner().SignHTTP(req.Context(), c, req, fmt.Sprintf("%x", sha256.Sum256(body)), "bedrock", region, time.Now())
	}
	return claude.Access{URL: a.address(region), Sign: sign, Secrets: []string{c.SecretAccessKey, c.SessionToken}}, nil
}

// address returns a function that gives a model's URL in a region.
func (a *account) address(region string) func(modelID string) string {
	base := cmp.Or(a.cfg.BaseURL, os.Getenv("ANTHROPIC_BEDROCK_BASE_URL"), "https://bedrock-runtime."+region+".amazonaws.com")
	return func(modelID string) string {
		return messages.URL(base, "model/"+url.PathEscape(modelID)+"/invoke-with-response-stream")
	}
}

func (a *account) load(ctx context.Context) error {
	if a.chain != nil {
		return nil
	}
	chain, err := config.LoadDefaultConfig(ctx,
		config.WithRegion(a.cfg.Region),
		config.WithSharedConfigProfile(a.cfg.Profile),
		config.WithHTTPClient(awshttp.NewBuildableClient().WithTimeout(claude.CredentialsTimeout)),
		config.WithLogger(logging.Nop{}))
	if err != nil {
		return explain(err, "the AWS configuration is unusable")
	}
	if !validRegion.MatchString(chain.Region) {
		return errors.New("neither the provider nor AWS_REGION names a region")
	}
	a.chain = &chain
	return nil
}

// explain passes on none of the library's error text, which may quote a secret, such as the
// output of a credential_process.
func explain(err error, otherwise string) error {
	if missing, ok := errors.AsType[config.SharedConfigProfileNotExistError](err); ok {
		return fmt.Errorf("there is no AWS profile %q", missing.Profile)
	}
	if refusal, ok := errors.AsType[smithy.APIError](err); ok {
		return fmt.Errorf("AWS answered %.64q", refusal.ErrorCode())
	}
	return errors.New(otherwise)
}
