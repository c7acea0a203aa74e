package main

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net"
	"path/filepath"
	"strconv"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func tlsWork(t harness.T) (all []workload) {
	const keys = 100_000
	cert, port := harness.Certify(t, "bench", nil), strconv.Itoa(harness.Ports(t, 1))
	file := harness.SavePEM(t, filepath.Join(t.TempDir(), "node.pem"), cert)
	trusted := x509.NewCertPool()
	trusted.AddCert(cert.Leaf)
	dial := func() (net.Conn, error) {
		return tls.Dial("tcp", net.JoinHostPort("127.0.0.1", port), &tls.Config{RootCAs: trusted})
	}
	for _, pipeline := range pipelines {
		all = append(all, overStrings(fmt.Sprint("SET over TLS, pipeline ", pipeline), keys, valueSize,
			driver{dial: dial, next: sets(keys, valueSize), pipeline: pipeline},
			harness.With("tls-port", port), harness.With("tls-cert-file", file), harness.With("tls-key-file", file), harness.With("tls-auth-clients", "no")))
	}
	return all
}
