package observe

import (
	"context"
	"errors"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/wakeful/wakeful/harness"
	"github.com/wakeful/wakeful/model"
	"github.com/wakeful/wakeful/sandbox"
)

// Names of OpenTelemetry's conventions for generative AI.
const (
	operation    = attribute.Key("gen_ai.operation.name")
	conversation = attribute.Key("gen_ai.conversation.id")
	provider     = attribute.Key("gen_ai.provider.name")
)

// Work begins the span that covers a brain's lease on a session. The spans of actions are its
// children.
func (o *Observer) Work(ctx context.Context, tenant, sessionID string, takeover bool) (_ context.Context, end func()) {
	if takeover {
		o.takeovers.Inc()
	}
	ctx, span := o.tracer.Start(ctx, "invoke_agent", trace.WithAttributes(operation.String("invoke_agent"), provider.String("wakeful"),
		conversation.String(sessionID), attribute.String("wakeful.workspace", tenant), attribute.Bool("wakeful.takeover", takeover)))
	return ctx, func() { span.End() }
}

// Action begins an action's span, and returns a function to call with the action's result.
func (o *Observer) Action(ctx context.Context, sessionID string, a harness.Action) (_ context.Context, end func(*harness.Outcome)) {
	var kind, name string
	attributes := []attribute.KeyValue{conversation.String(sessionID)}
	spanKind := trace.SpanKindInternal
	tool := func(called string) {
		kind = "tool"
		name = "execute_tool " + called
		attributes = append(attributes, operation.String("execute_tool"), attribute.String("gen_ai.tool.name", called), attribute.String("gen_ai.tool.call.id", a.ID))
	}
	switch {
	case a.Generate != nil:
		kind = "model"
		name = "chat " + a.Generate.Request.Model
		spanKind = trace.SpanKindClient
		attributes = append(attributes, operation.String("chat"), attribute.String("gen_ai.request.model", a.Generate.Request.Model))
	case a.Provision != nil:
		kind = "provision"
		name = "provision"
	case a.Execute != nil:
		tool(a.Execute.Name)
	case a.Invoke != nil:
		tool(a.Invoke.Name)
	case a.Save != nil:
		kind = "checkpoint"
		name = "checkpoint"
	default:
		return ctx, func(*harness.Outcome) {}
	}
	began := time.Now()
	ctx, span := o.tracer.Start(ctx, name, trace.WithSpanKind(spanKind), trace.WithAttributes(attributes...))
	return ctx, func(outcome *harness.Outcome) {
		defer span.End()
		result := "ok"
		failure := ErrorKind(outcome.Err)
		if outcome.Result != nil && outcome.Result.IsError {
			failure = "tool_error"
		}
		if failure != "" {
			result = "error"
			span.SetAttributes(attribute.String("error.type", failure))
			span.SetStatus(codes.Error, "")
		}
		o.actions.WithLabelValues(kind, result).Observe(time.Since(began).Seconds())
		if outcome.Reply != nil {
			o.recordReply(span, outcome.Reply)
		}
	}
}

// Provider names the service of the model request that ctx belongs to.
func Provider(ctx context.Context, name string) {
	trace.SpanFromContext(ctx).SetAttributes(provider.String(name))
}

func (o *Observer) recordReply(span trace.Span, reply *model.Reply) {
	u := reply.Usage
	for kind, n := range map[string]int64{"input": u.Input, "output": u.Output, "cache_read": u.CacheRead, "cache_write": u.CacheWrite} {
		o.tokens.WithLabelValues(kind).Add(float64(max(n, 0)))
	}
	if reply.Cost != nil {
		o.cost.Add(float64(max(*reply.Cost, 0)) / 1e9)
	}
	span.SetAttributes(
		attribute.Int64("gen_ai.usage.input_tokens", u.Input+u.CacheRead+u.CacheWrite),
		attribute.Int64("gen_ai.usage.output_tokens", u.Output),
		attribute.Int64("gen_ai.usage.cache_read.input_tokens", u.CacheRead),
		attribute.Int64("gen_ai.usage.cache_creation.input_tokens", u.CacheWrite),
		attribute.StringSlice("gen_ai.response.finish_reasons", []string{string(reply.Stop)}),
	)
}

// Other is the kind of an unclassified error.
const Other = "_OTHER"

// ErrorKind classifies an error without using its message, which may quote a prompt or a
// command's output.
func ErrorKind(err error) string {
	failure, ofModel := errors.AsType[*model.Error](err)
	fault, outside := errors.AsType[*harness.Fault](err)
	switch {
	case err == nil:
		return ""
	case ofModel:
		return string(failure.Kind)
	case outside && fault.Auth:
		return "unauthorized"
	case outside:
		return "outside_failed"
	case errors.Is(err, sandbox.ErrSetup):
		return "setup_failed"
	case errors.Is(err, context.Canceled), errors.Is(err, harness.ErrInterrupted):
		return "interrupted"
	}
	return Other
}
