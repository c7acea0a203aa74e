package telemetry_test

import (
	"context"
	"fmt"

	"github.com/prometheus/client_golang/prometheus"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/client/telemetry"
	"github.com/shoal-cache/shoal/node/shoaltest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func Example() {
	cluster := must(shoaltest.New(1, 0))
	defer cluster.Close()
	// A service would use otel.GetTracerProvider() and prometheus.DefaultRegisterer.
	recorder, registry := tracetest.NewSpanRecorder(), prometheus.NewRegistry()
	provider := sdktrace.NewTracerProvider(sdktrace.WithSpanProcessor(recorder))

	trace, measure := telemetry.Trace(provider), telemetry.Measure(registry)
	cache := must(client.New(client.Options{
		Addrs:   cluster.Addrs(),
		OnEvent: func(e client.Event) { trace(e); measure(e) },
	}))
	defer cache.Close()

	ctx, request := provider.Tracer("shop").Start(context.Background(), "request")
	_, _ = cache.Get(ctx, "cart")
	_, _ = cache.Do(ctx, "hset", "cart", "apples", "3")
	_, _ = cache.Incr(ctx, "cart")

	for _, span := range recorder.Ended() {
		inRequest := span.Parent().Equal(request.SpanContext()) && span.StartTime().Before(span.EndTime())
		fmt.Print(span.Name(), ": ", span.Status().Code, ", in the request: ", inRequest)
		for _, attribute := range span.Attributes() {
			fmt.Print(", ", attribute.Value.AsString())
		}
		fmt.Println()
	}
	for _, metric := range must(registry.Gather())[0].GetMetric() {
		for _, label := range metric.GetLabel() {
			fmt.Print(label.GetName(), "=", label.GetValue(), " ")
		}
		fmt.Println(metric.GetHistogram().GetSampleCount())
	}
	// Output:
	// Get: Unset, in the request: true, miss, redis, GET
	// Do: Unset, in the request: true, ok, redis, HSET
	// Incr: Error, in the request: true, error, redis, INCR
	// command=GET op=Get outcome=miss 1
	// command=HSET op=Do outcome=ok 1
	// command=INCR op=Incr outcome=error 1
}
