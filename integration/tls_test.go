package integration

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func TestClientsOverTLS(t *testing.T) {
	t.Parallel()
	dir, authority, port := t.TempDir(), harness.Certify(t, "authority", nil), strconv.Itoa(harness.Ports(t, 1))
	own := harness.SavePEM(t, filepath.Join(dir, "node.pem"), harness.Certify(t, "first", authority))
	n := harness.StartNode(t, harness.With("tls-port", port), harness.With("tls-cert-file", own), harness.With("tls-key-file", own),
		harness.With("tls-ca-cert-file", harness.SavePEM(t, filepath.Join(dir, "ca.pem"), authority)))

	roots, served := x509.NewCertPool(), ""
	roots.AddCert(authority.Leaf)
	connect := func(cert *tls.Certificate) (*redis.Client, error) {
		client := redis.NewClient(&redis.Options{Addr: "127.0.0.1:" + port, MaxRetries: -1, DialerRetries: 1, ReadTimeout: harness.WaitLimit, TLSConfig: &tls.Config{
			RootCAs:              roots,
			GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return cert, nil },
			VerifyConnection:     func(s tls.ConnectionState) error { served = s.PeerCertificates[0].Subject.CommonName; return nil },
		}})
		t.Cleanup(func() { client.Close() })
		return client, client.Ping(t.Context()).Err()
	}
	refuses := func(cert *tls.Certificate) bool { _, err := connect(cert); return err != nil }
	none, good, foreign := new(tls.Certificate), harness.Certify(t, "app", authority), harness.Certify(t, "app", harness.Certify(t, "authority", nil))

	client, err := connect(good)
	require.NoError(t, err)
	large := strings.Repeat("0123456789", 500_000)
	require.NoError(t, client.Set(t.Context(), "k", large, 0).Err())
	assert.True(t, large == client.Get(t.Context(), "k").Val())
	takeLease(t, n.Dial(), "slow")
	assert.Equal(t, "[busy <nil> <nil> -2]", fmt.Sprint(client.Do(t.Context(), "LEASE.GET", "slow", "WAIT", 150).Val()))

	assert.Equal(t, []bool{true, true}, []bool{refuses(none), refuses(foreign)})
	n.Do("CONFIG", "SET", "tls-auth-clients", "optional")
	assert.Equal(t, []bool{false, true}, []bool{refuses(none), refuses(foreign)})

	_, err = n.Try("CONFIG", "SET", "tls-cert-file", filepath.Join(dir, "ca.pem"))
	require.ErrorContains(t, err, "private key does not match")
	require.NoError(t, os.WriteFile(own, []byte("half written"), 0o600))
	harness.Wait(t, "the node finds the bad file", func() error {
		require.False(t, refuses(good))
		return harness.Unless(strings.Contains(n.Log(), "cannot reload the TLS files"), "it has logged nothing")
	})
	harness.SavePEM(t, own, harness.Certify(t, "second", authority))
	harness.Wait(t, "the new certificate is served", func() error {
		return harness.Unless(!refuses(good) && served == "second", "it is the %s", served)
	})
	require.NoError(t, client.Ping(t.Context()).Err())
}

func TestAProxyPortSpeaksTLSAndAsksForThePassword(t *testing.T) {
	t.Parallel()
	dir, authority, port := t.TempDir(), harness.Certify(t, "authority", nil), strconv.Itoa(harness.Ports(t, 1))
	own := harness.SavePEM(t, filepath.Join(dir, "node.pem"), harness.Certify(t, "node", authority))
	c := harness.NewCluster(t, 2, 0, harness.With("tls-cert-file", own), harness.With("tls-key-file", own),
		harness.With("tls-ca-cert-file", harness.SavePEM(t, filepath.Join(dir, "ca.pem"), authority)))
	c.Nodes[0].Configure(harness.With("proxy-tls-port", port))
	c.Start()
	c.Form()
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	connect := func(password string, certs ...tls.Certificate) *redis.Client {
		client := redis.NewClient(&redis.Options{
			Addr: "127.0.0.1:" + port, Password: password, MaxRetries: -1, DialerRetries: 1, ReadTimeout: harness.WaitLimit,
			TLSConfig: &tls.Config{RootCAs: roots, Certificates: certs},
		})
		t.Cleanup(func() { client.Close() })
		return client
	}
	ctx, cert := t.Context(), *harness.Certify(t, "app", authority)
	require.Error(t, connect("").Ping(ctx).Err(), "it has shown no certificate")
	require.NoError(t, connect("", cert).ConfigSet(ctx, "requirepass", "hunter2").Err())
	require.ErrorContains(t, connect("", cert).Get(ctx, "a").Err(), "NOAUTH")

	client, large := connect("hunter2", cert), strings.Repeat("0123456789", 500_000)
	require.NoError(t, client.MSet(ctx, "a", large, "b", "small").Err()) // they lie on two shards
	assert.True(t, slices.Equal([]any{"small", large}, client.MGet(ctx, "b", "a").Val()))
	require.ErrorIs(t, client.Do(ctx, "BLPOP", "jobs", "0.05").Err(), redis.Nil)
	assert.Equal(t, []any{"127.0.0.1", port}, client.Do(ctx, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", "any").Val())
}

func TestThePasswordMayComeFromAFileOrTheEnvironment(t *testing.T) {
	t.Parallel()
	file := filepath.Join(t.TempDir(), "password")
	require.NoError(t, os.WriteFile(file, []byte("hunter2\n"), 0o600))
	for _, option := range []harness.Option{harness.With("requirepass-file", file), harness.Env("SHOAL_REQUIREPASS=hunter2")} {
		n := harness.StartNode(t, option, harness.With("loglevel", "debug"))
		_, err := n.Try("GET", "k")
		assert.Equal(t, "NOAUTH", harness.Code(err))
		n.Do("AUTH", "hunter2")
		assert.NotContains(t, n.Log(), "hunter2")
	}
}

func TestProbesOfATLSOnlyNodeNeedNoCertificate(t *testing.T) {
	t.Parallel()
	dir, authority, first := t.TempDir(), harness.Certify(t, "authority", nil), harness.Ports(t, 2)
	own := harness.SavePEM(t, filepath.Join(dir, "node.pem"), harness.Certify(t, "good", authority))
	p := harness.Spawn(t, harness.Binary(t), "serve", "--port", "0", "--tls-port", strconv.Itoa(first), "--http-port", strconv.Itoa(first+1),
		"--tls-cert-file", own, "--tls-key-file", own, "--tls-ca-cert-file", harness.SavePEM(t, filepath.Join(dir, "ca.pem"), authority),
		"--requirepass", "hunter2", "--user", "watcher on >look -@all +info")
	roots := x509.NewCertPool()
	roots.AddCert(authority.Leaf)
	get := func(path string, certs ...tls.Certificate) string {
		client := http.Client{Transport: &http.Transport{DisableKeepAlives: true, TLSClientConfig: &tls.Config{RootCAs: roots, Certificates: certs}}}
		resp, err := client.Get(fmt.Sprint("https://watcher:look@127.0.0.1:", first+1, path))
		if err != nil {
			return err.Error()
		}
		defer resp.Body.Close()
		return resp.Status
	}
	harness.Wait(t, "/readyz", func() error { return harness.Unless(get("/readyz") == "200 OK", "%s", get("/readyz")) })
	assert.Equal(t, "200 OK", get("/healthz"))
	assert.Equal(t, "403 Forbidden", get("/metrics"))
	assert.Equal(t, "200 OK", get("/metrics", *harness.Certify(t, "scraper", authority)))

	harness.SavePEM(t, own+".new", harness.CertifyUntil(t, "expired", authority, time.Now().Add(-time.Minute)))
	require.NoError(t, os.Rename(own+".new", own))
	harness.Wait(t, "the node finds the expired certificate", func() error {
		require.Equal(t, "200 OK", get("/healthz"))
		return harness.Unless(strings.Contains(p.Output(), "tls-cert-file expired at"), "it has logged nothing")
	})
}
