# One image for all of Kerf's programs. From the repository's root:
#
#   docker build -f deployments/Dockerfile --build-arg VERSION=v0.1.0 -t kerf .

ARG BUILDER=golang:1.26-bookworm
ARG BASE=debian:bookworm-slim

FROM ${BUILDER} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG VERSION=dev
RUN make build VERSION=${VERSION}

FROM ${BASE}
COPY --from=build /src/bin/ /usr/local/bin/
CMD ["kerf-plugin"]
