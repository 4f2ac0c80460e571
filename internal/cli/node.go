package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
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
	blobs                                  wakeful.Blobs
	restartGrace                           time.Duration
	retention                              retention
	metricsListen, otlpEndpoint, logFormat string

	tracer trace.TracerProvider // nil until startTracing, or without a collector
}

// serveOnly are the settings that a server within another command has no use for.
var serveOnly = []string{"role", "restart-grace", "retention", "metrics-listen", "otlp-endpoint", "log-format"}

func (s *nodeSettings) addFlags(f *pflag.FlagSet) {
	f.StringVar(&s.role, "role", "all", "what this node does: all, api or brain")
	f.StringVar(&s.blobs.URL, "blobs", "", "a bucket for files and checkpoints, as the `URL` s3://BUCKET/PREFIX?endpoint=URL&region=NAME (default: the database)")
	f.StringVar(&s.blobs.AccessKey, "s3-access-key", "", "")
	f.StringVar(&s.blobs.SecretKey, "s3-secret-key", "", "")
	f.DurationVar(&s.restartGrace, "restart-grace", 0, "how long other nodes wait for this one to come back for the sessions whose sandboxes it has")
	f.Var(&s.retention, "retention", "delete sessions that have been idle so long, such as 30d or 12h (default: never)")
	f.StringVar(&s.metricsListen, "metrics-listen", "", "an `address` on which to serve /metrics, with no key")
	f.StringVar(&s.otlpEndpoint, "otlp-endpoint", "", "the `URL` of a collector that takes traces as OTLP over HTTP")
	f.StringVar(&s.logFormat, "log-format", "text", "text or json")
}

func (s *nodeSettings) check() error {
	if s.logFormat != "text" && s.logFormat != "json" {
		return errors.New("log-format: must be text or json")
	}
	if hasLogin(s.otlpEndpoint) { // the exporter would drop it
		return errors.New("otlp-endpoint: must hold no user or password; put an Authorization header in OTEL_EXPORTER_OTLP_HEADERS")
	}
	return checkURL("otlp-endpoint", s.otlpEndpoint)
}

// openBucket returns nil if none is named.
func (s *nodeSettings) openBucket(ctx context.Context) (*s3.Bucket, error) {
	if s.blobs.URL == "" {
		return nil, nil
	}
	return s3.Open(ctx, s.blobs.URL, s.blobs.AccessKey, s.blobs.SecretKey, awschain.Credentials)
}

// nodeRole keeps an embedded server, which must do everything, from taking the settings file's.
func (s *nodeSettings) nodeRole(embedded bool) wakeful.Role {
	if embedded || s.role == "all" {
		return ""
	}
	return wakeful.Role(s.role)
}

func (s *nodeSettings) logger(w io.Writer) *slog.Logger {
	if s.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, nil))
	}
	return slog.New(slog.NewTextHandler(w, nil))
}

// startTracing returns what to call before the process ends.
func (s *nodeSettings) startTracing(ctx context.Context, log *slog.Logger) (flush func(), err error) {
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
	s.tracer = provider
	return func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
		defer cancel()
		if err := provider.Shutdown(ctx); err != nil {
			otel.Handle(err)
		}
	}, nil
}

// serveMetrics serves them until the listener is closed.
func serveMetrics(l net.Listener, metrics http.Handler) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", metrics)
	_ = (&http.Server{Handler: mux, ReadHeaderTimeout: 10 * time.Second, IdleTimeout: 5 * time.Minute}).Serve(l)
}
