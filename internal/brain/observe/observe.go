// Package observe turns what a node does into Prometheus metrics and OpenTelemetry spans. They
// hold ids, names of models and tools, kinds of errors, counts and times, and never any content.
package observe

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// An Observer is safe for concurrent use. No label has values that a client can choose.
type Observer struct {
	registry *prometheus.Registry
	tracer   trace.Tracer

	firstToken, overhead prometheus.Histogram
	actions              *prometheus.HistogramVec
	tokens               *prometheus.CounterVec
	cost, takeovers      prometheus.Counter
}

// New returns an Observer whose spans go to traces, which may be nil.
func New(traces trace.TracerProvider) *Observer {
	if traces == nil {
		traces = noop.NewTracerProvider()
	}
	o := &Observer{registry: prometheus.NewRegistry(), tracer: traces.Tracer("github.com/wakeful/wakeful")}
	o.registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	seconds := func(name, help string, least float64) prometheus.HistogramOpts {
		return prometheus.HistogramOpts{Name: name, Help: help, Buckets: prometheus.ExponentialBuckets(least, 2, 18)}
	}
	with := promauto.With(o.registry)
	o.firstToken = with.NewHistogram(seconds("wakeful_first_token_seconds", "From the logged start of a model request to its first delta, with any wait for its turn.", 0.002))
	o.overhead = with.NewHistogram(seconds("wakeful_step_overhead_seconds", "From an action's outcome to the start of what follows: deciding and committing.", 0.000125))
	o.actions = with.NewHistogramVec(seconds("wakeful_action_seconds", "How long model requests, calls and checkpoints take.", 0.004), []string{"kind", "result"})
	o.tokens = with.NewCounterVec(prometheus.CounterOpts{Name: "wakeful_tokens_total", Help: "Tokens of finished model requests."}, []string{"kind"})
	o.cost = with.NewCounter(prometheus.CounterOpts{Name: "wakeful_cost_dollars_total", Help: "The list price of those, where it is known."})
	o.takeovers = with.NewCounter(prometheus.CounterOpts{Name: "wakeful_takeovers_total", Help: "Unfinished turns that this node took up."})
	return o
}

// Gauge adds a metric that is read at each scrape.
func (o *Observer) Gauge(name, help string, read func() int) {
	promauto.With(o.registry).NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(read()) })
}

// Metrics returns the handler of a scrape.
func (o *Observer) Metrics() http.Handler {
	return promhttp.HandlerFor(o.registry, promhttp.HandlerOpts{})
}

// Stepped records the time from an action's result to the start of the next actions.
func (o *Observer) Stepped(resultAt time.Time) { o.overhead.Observe(time.Since(resultAt).Seconds()) }

// FirstToken records the time from a model request to its first delta.
func (o *Observer) FirstToken(asked time.Time) { o.firstToken.Observe(time.Since(asked).Seconds()) }
