package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/console"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/importer"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
)

// urlPasswordVariable holds the password of the server that a URL names, if the URL has none. redis-cli reads it too.
const urlPasswordVariable = "REDISCLI_AUTH"

// transferGCPercent keeps garbage small while data is moved. The heap is nearly all buffers without pointers, which cost little to collect.
const transferGCPercent = 40

// peer is the server that a URL names, on the other side of an import or an export.
type peer struct{ caCert, cert, key string }

// addFlags names the flags for the peer's role.
func (p *peer) addFlags(cmd *cobra.Command, role string) {
	cmd.Flags().StringVar(&p.caCert, role+"-cacert", "", "file of the CA to trust for a rediss:// URL")
	cmd.Flags().StringVar(&p.cert, role+"-cert", "", "file of the certificate to present there")
	cmd.Flags().StringVar(&p.key, role+"-key", "", "file of that certificate's key")
	cmd.MarkFlagsRequiredTogether(role+"-cert", role+"-key")
}

func (p *peer) endpoint(url string) (remote.Endpoint, error) {
	e, err := remote.ParseURL(url)
	if err != nil {
		return e, err
	}
	e.Password = cmp.Or(e.Password, os.Getenv(urlPasswordVariable))
	e.PasswordHint = "give its password in the URL or in $" + urlPasswordVariable
	if e.TLS != nil {
		e.TLS, err = (&target{caCert: p.caCert, cert: p.cert, key: p.key}).tlsConfig()
	} else if *p != (peer{}) {
		err = errors.New("certificates need a URL that begins with rediss://")
	}
	return e, err
}

func (t *target) endpoint() (remote.Endpoint, error) {
	if strings.Contains(t.addr, "@") || remote.IsURL(t.addr) { // it is not repeated, since it may hold a password
		return remote.Endpoint{}, errors.New("--addr takes HOST:PORT. Give the login by --user, and --password-file or $" + passwordVariable)
	}
	opts, err := t.options()
	return remote.Endpoint{Addr: t.addr, User: opts.Username, Password: opts.Password, TLS: opts.TLS, PasswordHint: passwordHint}, err
}

func importCommand() *cobra.Command {
	var (
		target  target
		source  peer
		opts    importer.Options
		compare bool
	)
	cmd := &cobra.Command{
		Use:   "import SOURCE",
		Short: "Copy the data of a Redis, an RDB file or a backup into a cluster",
		Long: `Copy keys, deadlines and functions into Shoal. SOURCE is an RDB file, a backup's folder,
or redis://[USER:PASSWORD@]HOST[:PORT] (rediss:// for TLS) of a standalone Redis or any
node of a Redis Cluster. The password may be in $` + urlPasswordVariable + ` instead.

All of the data is checked before the first key is written. A server's data passes
through temporary files in $TMPDIR.`,
		Example: `  shoal import dump.rdb --addr 10.0.0.1:7000
  shoal import redis://old-cache:6379 --addr 10.0.0.1:7000 --follow
  shoal import redis://old-cache:6379 --addr 10.0.0.1:7000 --verify`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if opts.Target, err = target.endpoint(); err != nil {
				return err
			}
			if remote.IsURL(args[0]) {
				opts.Source, err = source.endpoint(args[0])
			} else {
				opts.Path, err = args[0], checkPath(args[0], opts.Follow)
			}
			if err != nil {
				return err
			}
			debug.SetGCPercent(transferGCPercent)
			opts.Console = console.New(cmd.OutOrStdout(), cmd.ErrOrStderr())
			if compare {
				return importer.Verify(cmd.Context(), opts)
			}
			return importer.Run(cmd.Context(), opts)
		},
	}
	target.addFlags(cmd)
	source.addFlags(cmd, "source")
	flags := cmd.Flags()
	flags.BoolVar(&opts.Follow, "follow", false, "go on applying the source's writes until Ctrl-C")
	flags.BoolVar(&compare, "verify", false, "write nothing: compare source and target, and list what differs")
	flags.BoolVar(&opts.Merge, "merge", false, "allow a target that has other keys; the source's replace those of the same name")
	flags.BoolVar(&opts.SkipUnsupported, "skip-unsupported", false, "leave out the keys of types that Shoal lacks")
	flags.BoolVar(&opts.AllowEviction, "allow-eviction", false, "import even if the target must evict keys for it")
	cmd.MarkFlagsMutuallyExclusive("follow", "verify")
	return cmd
}

func checkPath(path string, follow bool) error {
	_, err := os.Stat(path)
	switch {
	case err != nil && strings.ContainsAny(path, ":@"): // it may be a mistyped URL, with a password
		return errors.New("SOURCE is no file or folder. For a server, write redis://HOST:PORT")
	case err != nil:
		return fmt.Errorf("cannot read SOURCE: %w", err)
	case follow:
		return errors.New("--follow needs the URL of a running server")
	}
	return nil
}
