apiVersion: v2
name: pintle
description: A Kubernetes controller host whose predicates and reconcilers are WebAssembly components
type: application
version: 0.1.0
appVersion: 0.1.0
# Discovery is read in its aggregated form, which has been stable since then.
kubeVersion: ">=1.30.0-0"
