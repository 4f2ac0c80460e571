package settings

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"strings"
	"time"

	"github.com/spf13/pflag"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdkresource "go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/wakeful/wakeful"
	"github.com/wakeful/wakeful/internal/store/s3"
	"github.com/wakeful/wakeful/internal/store/s3/awschain"
)

// nodeSettings are for running a server among others, and watching it.
type nodeSettings struct {
	role                                   string
	Blobs                                  wakeful.Blobs
	RestartGrace                           time.Duration
	PeerListen, PeerAddress                string
	Retention                              retention
	MetricsListen, otlpEndpoint, LogFormat string

	Tracer trace.TracerProvider // nil until startTracing, or without a collector
}

// ServeOnly are the settings that a server within another command has no use for.
var ServeOnly = []string{"role", "restart-grace", "peer-listen", "peer-address", "preview-domain", "retention", "metrics-listen", "otlp-endpoint", "log-format"}

func (s *nodeSettings) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.role, "role", "all", "what this node does: all, api or brain")
	f.StringVar(&s.Blobs.URL, "blobs", "", "a bucket for files and checkpoints, as the `URL` s3://BUCKET/PREFIX?endpoint=URL&region=NAME (default: the database)")
	f.StringVar(&s.Blobs.AccessKey, "s3-access-key", "", "")
	f.StringVar(&s.Blobs.SecretKey, "s3-secret-key", "", "")
	f.DurationVar(&s.RestartGrace, "restart-grace", 0, "how long other nodes wait for this one to come back for the sessions whose sandboxes it has")
	f.StringVar(&s.PeerListen, "peer-listen", "", "the `address` on which other nodes connect to this one's sandboxes (default: a free port of the address that reaches the database)")
	f.StringVar(&s.PeerAddress, "peer-address", "", "the `address` by which other nodes reach --peer-listen, if it differs")
	f.Var(&s.Retention, "retention", "delete sessions that have been idle so long, such as 30d or 12h (default: never)")
	f.StringVar(&s.MetricsListen, "metrics-listen", "", "an `address` on which to serve /metrics, with no key")
	f.StringVar(&s.otlpEndpoint, "otlp-endpoint", "", "the `URL` of a collector that takes traces as OTLP over HTTP")
	f.StringVar(&s.LogFormat, "log-format", "text", "text or json")
}

func (s *nodeSettings) check() error {
	if s.LogFormat != "text" && s.LogFormat != "json" {
		return errors.New("log-format: must be text or json")
	}
	if hasLogin(s.otlpEndpoint) { // the exporter would drop it
		return errors.New("otlp-endpoint: must hold no user or password; put an Authorization header in OTEL_EXPORTER_OTLP_HEADERS")
	}
	return checkURL("otlp-endpoint", s.otlpEndpoint)
}

// OpenBucket returns nil if none is named.
func (s *nodeSettings) OpenBucket(ctx context.Context) (*s3.Bucket, error) {
	if s.Blobs.URL == "" {
		return nil, nil
	}
	return s3.Open(ctx, s.Blobs.URL, s.Blobs.AccessKey, s.Blobs.SecretKey, awschain.Load)
}

// NodeRole returns the role for `wakeful serve`. A temporary server must do everything, so it
// ignores the role in the settings file.
func (s *nodeSettings) NodeRole(embedded bool) wakeful.Role {
	if embedded || s.role == "all" {
		return ""
	}
	return wakeful.Role(s.role)
}

func (s *nodeSettings) Logger(w io.Writer) *slog.Logger {
	if s.LogFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}

// StartTracing returns what to call before the process ends.
func (s *nodeSettings) StartTracing(ctx context.Context, log *slog.Logger) (flush func(), err error) {
	if s.otlpEndpoint == "" {
		return func() {}, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("traces were not exported", "error", err) }))
	url := strings.TrimSuffix(strings.TrimSuffix(s.otlpEndpoint, "/"), "/v1/traces") + "/v1/traces"
	exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(url))
	if err != nil {
		return nil, fmt.Errorf("otlp-endpoint: %w", err)
	}
	service, err := sdkresource.New(ctx, sdkresource.WithAttributes(attribute.String("service.name", "wakeful")), sdkresource.WithHost(), sdkresource.WithFromEnv())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))
	s.Tracer = provider
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}
