package controller

import (
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var (
	registry   = promauto.With(metrics.Registry)
	reconciles = registry.NewCounterVec(prometheus.CounterOpts{Name: "depot_reconciles_total", Help: "Reconciles of one Crate."}, []string{"by", "crate"})
	sizes      = registry.NewHistogram(prometheus.HistogramOpts{Name: "depot_crate_slots", Help: "The slots of each reconciled Crate.", Buckets: []float64{2}})
	// Starts counts how often the runnable in main has run.
	Starts = registry.NewCounter(prometheus.CounterOpts{Name: "depot_starts_total", Help: "Runs of the runnable."})
)
