// Package telemetry is an example, to be copied: it turns the events of a Shoal client into
// OpenTelemetry spans and Prometheus metrics. Neither holds a key, which may be a user's data.
package telemetry

import (
	"cmp"
	"errors"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/shoal-cache/shoal/client"
)

// Trace returns an OnEvent that gives each call a span, below the span in the call's context.
func Trace(provider trace.TracerProvider) func(client.Event) {
	tracer := provider.Tracer("github.com/shoal-cache/shoal/client")
	return func(e client.Event) {
		end := time.Now() // an event comes when its call has ended
		outcome, failed := outcomeOf(e.Err)
		_, span := tracer.Start(e.Context, e.Op, trace.WithTimestamp(end.Add(-e.Duration)), trace.WithSpanKind(trace.SpanKindClient))
		span.SetAttributes(attribute.String("shoal.outcome", outcome))
		if e.Command != "" {
			span.SetAttributes(attribute.String("db.system.name", "redis"), attribute.String("db.operation.name", e.Command))
		}
		if failed {
			span.SetStatus(codes.Error, outcome) // the error's text may name a key
		}
		span.End(trace.WithTimestamp(end))
	}
}

// Measure returns an OnEvent that keeps the histogram shoal_client_call_seconds.
func Measure(registry prometheus.Registerer) func(client.Event) {
	durations := promauto.With(registry).NewHistogramVec(prometheus.HistogramOpts{
		Name:    "shoal_client_call_seconds",
		Help:    "How long the calls of the Shoal client took.",
		Buckets: prometheus.ExponentialBuckets(0.0001, 4, 9), // up to 6.5 s
	}, []string{"op", "command", "outcome"})
	return func(e client.Event) {
		outcome, _ := outcomeOf(e.Err)
		durations.WithLabelValues(e.Op, cmp.Or(e.Command, "none"), outcome).Observe(e.Duration.Seconds())
	}
}

// outcomeOf sorts errors into few enough kinds for a label.
func outcomeOf(err error) (outcome string, failed bool) {
	switch {
	case err == nil:
		return "ok", false
	case errors.Is(err, client.ErrMiss), errors.Is(err, client.ErrNotFound):
		return "miss", false
	case errors.Is(err, client.ErrLocked):
		return "locked", false
	case errors.Is(err, client.ErrUnknownOutcome):
		return "unknown", true
	case errors.Is(err, client.ErrUnavailable):
		return "unavailable", true
	default:
		return "error", true
	}
}
