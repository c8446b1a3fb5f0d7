# The tools that `make` installs when the machine lacks them. See docs/development.md.
name: pintle
channels:
  - conda-forge
  - nodefaults
dependencies:
  - rust=1.96.0
  - rust-std-wasm32-unknown-unknown=1.96.0
  - etcd=3.4.16
  - kubernetes-server=1.34.3
  - kubernetes-client=1.34.3
  - kubernetes-helm=4.2.0
