# What the chart's dashboard and alerts are tested on.
name: pintle-prometheus
channels:
  - conda-forge
  - nodefaults
dependencies:
  - prometheus=2.34.0
