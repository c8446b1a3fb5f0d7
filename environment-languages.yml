# What `make` installs for the Go and Python SDKs when the machine lacks it. See docs/development.md.
name: pintle-languages
channels:
  - conda-forge
  - nodefaults
dependencies:
  - go-nocgo=1.26.3
  - python=3.13
