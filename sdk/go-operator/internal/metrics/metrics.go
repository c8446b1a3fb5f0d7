// Package metrics gives the host what the program has registered with controller-runtime.
package metrics

import (
	"log/slog"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	dto "github.com/prometheus/client_model/go"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"pintle.dev/sdk/internal/host"
	"pintle.dev/sdk/operator/internal/link"
)

// The libraries' own, which are about a process, queues and connections that are now the host's.
var notTheProjects = []string{"go_", "process_", "controller_runtime_", "workqueue_", "rest_client_", "leader_election_", "certwatcher_"}

// Gatherer lets collectors read the cluster.
func Gatherer(connection *link.Link) func() []host.Family {
	return func() (families []host.Family) {
		defer connection.Serve(link.Metrics)()
		gathered, err := metrics.Registry.Gather()
		if err != nil {
			slog.Warn("some metrics could not be gathered", "error", err)
		}
		for _, family := range gathered {
			if !slices.ContainsFunc(notTheProjects, func(prefix string) bool { return strings.HasPrefix(family.GetName(), prefix) }) {
				families = append(families, convert(family))
			}
		}
		return families
	}
}

// convert keeps the name of each sample as Prometheus has known it.
func convert(from *dto.MetricFamily) host.Family {
	name := from.GetName()
	family := host.Family{Name: name, Help: from.GetHelp(), Type: strings.ToLower(from.GetType().String())}
	if stem, isCounter := strings.CutSuffix(name, "_total"); isCounter && from.GetType() == dto.MetricType_COUNTER {
		family.Name = stem
	} else if from.GetType() == dto.MetricType_COUNTER || from.GetType() == dto.MetricType_UNTYPED {
		family.Type = "unknown"
	}
	for _, metric := range from.GetMetric() {
		labels := map[string]string{}
		for _, label := range metric.GetLabel() {
			labels[label.GetName()] = label.GetValue()
		}
		add := func(suffix string, value float64) {
			family.Samples = append(family.Samples, host.Sample{Name: name + suffix, Labels: maps.Clone(labels), Value: value})
		}
		addAt := func(suffix, label string, bound, value float64) {
			labels[label] = strconv.FormatFloat(bound, 'g', -1, 64)
			add(suffix, value)
			delete(labels, label)
		}
		switch histogram, summary := metric.GetHistogram(), metric.GetSummary(); {
		case histogram != nil:
			for _, bucket := range histogram.GetBucket() {
				if !math.IsInf(bucket.GetUpperBound(), 1) {
					addAt("_bucket", "le", bucket.GetUpperBound(), float64(bucket.GetCumulativeCount()))
				}
			}
			addAt("_bucket", "le", math.Inf(1), float64(histogram.GetSampleCount()))
			add("_sum", histogram.GetSampleSum())
			add("_count", float64(histogram.GetSampleCount()))
		case summary != nil:
			for _, quantile := range summary.GetQuantile() {
				addAt("", "quantile", quantile.GetQuantile(), quantile.GetValue())
			}
			add("_sum", summary.GetSampleSum())
			add("_count", float64(summary.GetSampleCount()))
		default:
			// It is only one of them.
			add("", metric.GetCounter().GetValue()+metric.GetGauge().GetValue()+metric.GetUntyped().GetValue())
		}
	}
	return family
}
