# From the repository's root: docker build -f deploy/Dockerfile -t trunkline .
FROM rust:1.95-bookworm AS build
WORKDIR /src
COPY . .
RUN cargo install --locked --path crates/trunkline-cli --root /out

# Add what your own servers need, such as Node.js or uv.
FROM debian:bookworm-slim
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates tini \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --create-home --home-dir /var/lib/trunkline trunkline
COPY --from=build /out/bin/trunkline /usr/local/bin/
USER 10001
ENV TRUNKLINE_HOME=/var/lib/trunkline/state
EXPOSE 8080 8081
# tini reaps the processes that servers leave behind.
ENTRYPOINT ["tini", "--", "trunkline"]
CMD ["serve", "/etc/trunkline/mcp.json", "--listen", "0.0.0.0:8080", "--peer-listen", "0.0.0.0:8081", "--behind-tls-proxy"]
