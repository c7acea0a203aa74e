package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// These tests run the command lines of the deployment files, with loopback addresses for the hosts.

func deployFile(t *testing.T, name string) string {
	text, err := os.ReadFile(filepath.Join(harness.Root(t), "scripts", "deploy", name))
	require.NoError(t, err)
	return string(text)
}

func requireServes(t *testing.T, addr string) {
	harness.Wait(t, addr+" to take a write", func() error {
		c, err := client.New(client.Options{Addrs: []string{addr}, Password: "sesame"})
		if err != nil {
			return err
		}
		defer c.Close()
		return c.Set(t.Context(), "k", []byte("v"), 0)
	})
	_, err := client.New(client.Options{Addrs: []string{addr}})
	require.ErrorContains(t, err, "NOAUTH")
}

func TestManifestsFormACluster(t *testing.T) {
	t.Setenv("SHOAL_REQUIREPASS", "sesame")
	for _, file := range []string{"compose.yaml", "kubernetes.yaml"} {
		t.Run(file, func(t *testing.T) {
			line := "serve"
			// Pods have a loopback each, which these processes do not.
			for _, flag := range regexp.MustCompile(`(?m)^ +- (--\S+)(?: 127\.0\.0\.1 #.*)?$`).FindAllStringSubmatch(deployFile(t, file), -1) {
				line += " " + flag[1]
			}
			port, web, proxy := strconv.Itoa(harness.Ports(t, 1)), strconv.Itoa(harness.Ports(t, 1)), strconv.Itoa(harness.Ports(t, 1))
			for i := range 6 {
				line = strings.NewReplacer("node"+strconv.Itoa(i+1), harness.HostIP(t, i), "shoal-"+strconv.Itoa(i)+".shoal", harness.HostIP(t, i)).Replace(line)
			}
			for i := range 6 {
				ip := harness.HostIP(t, i)
				own := strings.NewReplacer("0.0.0.0", ip, "$(POD_IP)", ip, "$(NODE_NAME)", "host"+strconv.Itoa(i%3), "/data", t.TempDir(), "=8080", "="+web, "=6380", "="+proxy)
				harness.Spawn(t, append([]string{harness.Binary(t)}, strings.Fields(own.Replace(line)+" --port "+port)...)...)
			}
			for i := range 6 {
				waitHTTP(t, "http://"+harness.HostIP(t, i)+":"+web+"/readyz", http.StatusOK)
				for _, probe := range regexp.MustCompile(`httpGet: {path: "?([^",]+)`).FindAllStringSubmatch(deployFile(t, file), -1) {
					waitHTTP(t, "http://"+harness.HostIP(t, i)+":"+web+probe[1], http.StatusOK)
				}
			}
			requireServes(t, harness.HostIP(t, 5)+":"+port)
			conn, err := harness.Dial(harness.HostIP(t, 4) + ":" + proxy)
			require.NoError(t, err)
			defer conn.Close()
			plain{t, conn}.converse("GET k => NOAUTH...\nAUTH sesame => OK\nMGET k a b c => v")
		})
	}
}

func TestImageAndUnitStartANode(t *testing.T) {
	t.Run("Dockerfile", func(t *testing.T) {
		t.Setenv("SHOAL_REQUIREPASS", "sesame")
		line, port := regexp.MustCompile(`(?m)^CMD \[(.*)\]$`).FindStringSubmatch(deployFile(t, "Dockerfile"))[1], strconv.Itoa(harness.Ports(t, 1))
		line = strings.NewReplacer(`"`, "", ",", "", "0.0.0.0", "127.0.0.1", "/data", t.TempDir()).Replace(line)
		harness.Spawn(t, append([]string{harness.Binary(t)}, strings.Fields(line+" --port "+port)...)...)
		requireServes(t, "127.0.0.1:"+port)
	})
	t.Run("systemd", func(t *testing.T) {
		dir, port := t.TempDir(), strconv.Itoa(harness.Ports(t, 1))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "password"), []byte("sesame\n"), 0o600))
		require.NoError(t, os.WriteFile(filepath.Join(dir, "shoal.conf"), []byte("appendonly yes\n"), 0o600))
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "shoal", port), 0o700))
		line := regexp.MustCompile(`(?m)^ExecStart=(.*)$`).FindStringSubmatch(deployFile(t, "shoal@.service"))[1]
		line = strings.NewReplacer("/usr/local/bin/shoal", harness.Binary(t), "/etc/shoal", dir, "%S", dir, "%d", dir, "%i", port).Replace(line)
		harness.Spawn(t, strings.Fields(line)...)
		requireServes(t, "127.0.0.1:"+port)
	})
}
