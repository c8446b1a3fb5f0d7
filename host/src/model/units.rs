//! Quantities and durations, as Kubernetes spells them.
