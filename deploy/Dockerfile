# The host and the stock plugins, in /opt/pintle as `make dist` lays them out. This is for a machine that cannot
# run `make image`, such as a Mac. From the repository's root:
#
#   docker build -f deploy/Dockerfile -t IMAGE .

FROM rust:1.96-bookworm AS build
RUN rustup target add wasm32-unknown-unknown
WORKDIR /src
COPY . .
RUN make dist

FROM debian:bookworm-slim
# For registries with public certificates.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /src/dist/pintle /opt/pintle
ENV PATH=/opt/pintle/bin:$PATH
USER 65532:65532
ENTRYPOINT ["/opt/pintle/bin/pintle"]
