# From the repository's root:
#
#   docker build -f deploy/Dockerfile -t wakeful .

FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
# Without cgo, the same file runs as the guest in any sandbox's image.
RUN CGO_ENABLED=0 go build -tags grpcnotrace -trimpath -o /out/wakeful ./cmd/wakeful && mkdir /out/data

FROM gcr.io/distroless/static-debian12
# Pods take their hand from this path.
COPY --from=build /out/wakeful /usr/local/bin/wakeful
COPY --from=build --chown=65532:65532 /out/data /var/lib/wakeful
USER 65532:65532
ENV WAKEFUL_DATA=/var/lib/wakeful WAKEFUL_LISTEN=0.0.0.0:7420
EXPOSE 7420
ENTRYPOINT ["/usr/local/bin/wakeful"]
CMD ["serve"]
