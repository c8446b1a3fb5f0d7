# What the tests sign and push artifacts with, as users would.
name: pintle-registry-clients
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cosign=3.0.4
  - oras=1.2.3
