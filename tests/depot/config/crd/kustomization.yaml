resources: [bases/depot.example.com_crates.yaml]
patches:
  - path: patches/webhook_in_crates.yaml
