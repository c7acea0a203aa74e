package main

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/operate"
)

// passwordVariable holds the password, which a flag would show to every user of the machine.
const passwordVariable = "SHOAL_PASSWORD"

// target is the cluster that an operator's command works on.
type target struct {
	addr, user, passwordFile string
	tls                      bool
	caCert, cert, key        string
}

func (t *target) addFlags(cmd *cobra.Command) {
	flags := cmd.PersistentFlags()
	flags.StringVar(&t.addr, "addr", "127.0.0.1:7000", "host:port of any node of the cluster")
	flags.StringVar(&t.user, "user", "", "ACL user to log in as")
	flags.StringVar(&t.passwordFile, "password-file", "", "file that holds the password; else $"+passwordVariable)
	flags.BoolVar(&t.tls, "tls", false, "connect with TLS")
	flags.StringVar(&t.caCert, "cacert", "", "file of the CA to trust; implies --tls")
	flags.StringVar(&t.cert, "cert", "", "file of the certificate to present; implies --tls")
	flags.StringVar(&t.key, "key", "", "file of that certificate's key")
	cmd.MarkFlagsRequiredTogether("cert", "key")
}

func (t *target) options() (opts client.Options, err error) {
	opts = client.Options{Addrs: []string{t.addr}, Name: "shoal-cli", DisableLocalCopies: true, Username: t.user, Password: os.Getenv(passwordVariable)}
	if t.passwordFile != "" {
		password, err := os.ReadFile(t.passwordFile)
		if err != nil {
			return opts, err
		}
		opts.Password = strings.TrimRight(string(password), "\r\n")
	}
	if t.tls || t.caCert != "" || t.cert != "" {
		opts.TLS, err = t.tlsConfig()
	}
	return opts, err
}

func (t *target) tlsConfig() (*tls.Config, error) {
	config := &tls.Config{}
	if t.caCert != "" {
		pem, err := os.ReadFile(t.caCert)
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate", t.caCert)
		}
	}
	if t.cert == "" {
		return config, nil
	}
	pair, err := tls.LoadX509KeyPair(t.cert, t.key)
	config.Certificates = []tls.Certificate{pair}
	return config, err
}

const passwordHint = "give its password in $" + passwordVariable + " or by --password-file"

// run makes the body of a command that connects to the cluster.
func (t *target) run(body func(context.Context, *operate.Operator, []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		opts, err := t.options()
		if err != nil {
			return err
		}
		c, err := client.New(opts)
		if err != nil && strings.Contains(err.Error(), "NOAUTH") {
			return fmt.Errorf("the node at %s answers NOAUTH: %s", t.addr, passwordHint)
		}
		if err != nil {
			return fmt.Errorf("cannot use the node at %s (see --addr): %w", t.addr, err)
		}
		defer c.Close()
		return body(cmd.Context(), &operate.Operator{Client: c, Seed: t.addr, Out: cmd.OutOrStdout(), Progress: cmd.ErrOrStderr()}, args)
	}
}
