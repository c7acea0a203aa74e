# From the top of the repository: docker build -f scripts/deploy/Dockerfile -t shoal .
FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /out/shoal ./cmd/shoal && mkdir /out/data

FROM scratch
COPY --from=build /out/shoal /usr/local/bin/shoal
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
WORKDIR /data
VOLUME /data
EXPOSE 6379 6380 16379 16379/udp 8080
ENTRYPOINT ["/usr/local/bin/shoal"]
# Clients from outside the container need a password: -e SHOAL_REQUIREPASS=...
CMD ["serve", "--bind", "0.0.0.0", "--dir", "/data"]
