# The cosign that stores a signature under a tag. One environment holds only one version.
name: pintle-cosign-2
channels:
  - conda-forge
  - nodefaults
dependencies:
  - cosign=2.6.0
