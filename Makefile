# Each target sets up the tools that it needs. See docs/development.md.

HOST_CARGO  := scripts/host-cargo
GUEST_CARGO := scripts/guest-cargo
LANGUAGES   := scripts/with-languages scripts/check-languages
WITH_ALL    := scripts/with-tools scripts/with-languages
HOST_CRATES := pintle $(patsubst host/crates/%,pintle-%,$(wildcard host/crates/*)) pintle-e2e kube-peer
GUESTS      := --locked --workspace $(addprefix --exclude ,$(HOST_CRATES)) --profile guest-dev

# End-to-end tests mostly wait, so more of them than cores can run at once.
export RUST_TEST_THREADS ?= 4

.PHONY: help demo demo-fleet test test-guests test-languages test-host e2e soak bench lint fmt dist image deploy host components languages
.NOTPARALLEL:

help: ## List the targets
	@sed -n 's/^\([a-z0-9-]*\):.*## /\1|/p' Makefile | awk -F'|' '{ printf "  make %-15s %s\n", $$1, $$2 }'

demo: ## Start a local cluster, and show a reconcile and a hot swap
	scripts/build plugins/namespace tests/fixtures/greeter
	@scripts/with-tools scripts/demo

demo-fleet: ## Start a hub and two members, and place a namespace on them
	scripts/build plugins/placement plugins/member-agent
	@scripts/with-tools scripts/demo-fleet

test: test-guests test-languages test-host ## Run every test

test-guests: ## Run the unit and doc tests of the SDK and the plugins
	$(GUEST_CARGO) test $(GUESTS)

test-languages: ## Run the unit tests of all Go and Python code
	$(LANGUAGES) test

test-host: languages ## Run the host's unit, doc and end-to-end tests
	$(WITH_ALL) scripts/test-host

e2e: host ## Run the end-to-end tests, or with ONLY=TEXT those with TEXT in their name
	$(WITH_ALL) $(HOST_CARGO) test --locked --test e2e -- $(ONLY)

soak: host ## Run the tests that take minutes: 200 seeds of chaos, 500 swaps, and so on
	scripts/with-tools $(HOST_CARGO) test --locked --test e2e -- --ignored --nocapture --test-threads=1 $(ONLY)

bench: ## Measure Pintle beside its peers, or with ONLY=REGEX in some scenarios. See docs/performance.md
	scripts/bench -only '$(ONLY)'

lint: ## Check formatting, and run clippy, go vet, ruff and mypy
	$(HOST_CARGO) fmt --all --check
	$(HOST_CARGO) clippy --locked --all-targets -- -D warnings
	$(HOST_CARGO) clippy --locked --package pintle --package kube-peer --bin kube-peer -- -D warnings
	$(GUEST_CARGO) clippy $(GUESTS) --all-targets -- -D warnings
	$(GUEST_CARGO) clippy $(GUESTS) --exclude pintle-go-bindgen --target wasm32-unknown-unknown -- -D warnings
	$(LANGUAGES) lint
	scripts/go-bindings --check

fmt: ## Format all code
	$(HOST_CARGO) fmt --all
	$(LANGUAGES) fmt

# PINTLE names a binary that is built already. The components must then be built too.
dist: $(if $(PINTLE),,components) ## Build a release into dist/
	$(if $(PINTLE),,$(HOST_CARGO) build --locked --release --package pintle)
	scripts/dist

image: dist ## Write the host's OCI image into dist/, and with IMAGE=REGISTRY/NAME:TAG push it
	scripts/image $(IMAGE)

deploy: host ## Update what is generated in deploy/: the chart's CRDs and stock plugins, and the plain manifests
	scripts/with-tools scripts/deploy

host: ## Build target/debug/pintle
	$(HOST_CARGO) build --locked --bin pintle

components: ## Build the plugins, examples and fixtures into target/components
	scripts/components

languages: ## Build the conformance guests into target/components/languages
	scripts/build
	scripts/languages
