// Package certs turns the tls-* directives into TLS settings, and keeps those up
// with the files.
//
// Invariant: files that cannot be used never replace a set that could.
package certs

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/node/internal/config"
)

// maxAge is how long what was read from the files serves new connections.
const maxAge = time.Second

// set is what the files held at one time.
type set struct {
	own, dialing  tls.Certificate
	authorities   *x509.CertPool // never nil, which would mean the system's
	authorityList []*x509.Certificate
	settings      config.TLS
}

// Source gives out TLS settings that follow the files and CONFIG SET.
type Source struct {
	config *config.Live
	logger *slog.Logger

	mu      sync.Mutex
	current *set
	triedAt time.Time
	// These say what was last logged.
	failing, outOfDate bool
}

// Open reads the files. It returns nil if the node uses no TLS.
func Open(live *config.Live, logger *slog.Logger) (*Source, error) {
	settings := live.Current().TLS
	if !settings.Used() {
		return nil, nil
	}
	first, err := load(settings)
	if err != nil {
		return nil, err
	}
	s := &Source{config: live, logger: logger, current: first}
	s.warnOfDates()
	live.Check(func(next *config.Config) (err error) {
		if next.TLS != live.Current().TLS {
			_, err = s.fresh().replacement(next.TLS)
		}
		return err
	})
	live.OnChange(func(*config.Config) { // setting a file's name again is Redis's way to reload it
		s.mu.Lock()
		defer s.mu.Unlock()
		s.triedAt = time.Time{}
	})
	return s, nil
}

// CheckDates returns what Open would warn of.
func CheckDates(settings config.TLS) error {
	if s, err := load(settings); err == nil && settings.Used() {
		return s.checkDates(time.Now())
	}
	return nil
}

// Check returns what Open would find wrong with the files.
func Check(settings config.TLS) (err error) {
	if settings.Used() {
		_, err = load(settings)
	}
	return err
}

func load(t config.TLS) (*set, error) {
	if t.CertFile == "" || t.KeyFile == "" {
		return nil, errors.New("TLS needs tls-cert-file and tls-key-file")
	}
	s := &set{settings: t, authorities: x509.NewCertPool()}
	var err error
	if s.own, err = tls.LoadX509KeyPair(t.CertFile, t.KeyFile); err != nil {
		return nil, fmt.Errorf("tls-cert-file and tls-key-file: %w", err)
	}
	if s.dialing, err = tls.LoadX509KeyPair(cmp.Or(t.ClientCertFile, t.CertFile), cmp.Or(t.ClientKeyFile, t.KeyFile)); err != nil {
		return nil, fmt.Errorf("tls-client-cert-file and tls-client-key-file: %w", err)
	}
	err = s.addAuthorities()
	if err == nil && len(s.authorityList) == 0 && (t.Cluster || t.AuthClients != "no") {
		err = errors.New("tls-ca-cert-file or tls-ca-cert-dir must hold a certificate, unless tls-auth-clients and tls-cluster are both no")
	}
	return s, err
}

func (s *set) addAuthorities() error {
	if file := s.settings.CACertFile; file != "" {
		pem, err := os.ReadFile(file)
		if err != nil {
			return fmt.Errorf("tls-ca-cert-file: %w", err)
		}
		s.addAuthoritiesFrom(pem)
	}
	if dir := s.settings.CACertDir; dir != "" {
		entries, err := os.ReadDir(dir)
		if err != nil {
			return fmt.Errorf("tls-ca-cert-dir: %w", err)
		}
		for _, entry := range entries {
			pem, _ := os.ReadFile(filepath.Join(dir, entry.Name())) // what is no certificate is passed over
			s.addAuthoritiesFrom(pem)
		}
	}
	return nil
}

func (s *Source) fresh() *set {
	s.mu.Lock()
	defer s.mu.Unlock()
	if time.Since(s.triedAt) >= maxAge {
		next, err := s.current.replacement(s.config.Current().TLS)
		if err == nil {
			s.current = next
		} else if !s.failing {
			s.logger.Warn("cannot reload the TLS files, so the old ones stay in use", "error", err)
		}
		s.triedAt, s.failing = time.Now(), err != nil
		s.warnOfDates()
	}
	return s.current
}

func (s *set) base() *tls.Config {
	c := &tls.Config{MinVersion: tls.VersionTLS12, MaxVersion: tls.VersionTLS13}
	switch has12, has13 := strings.Contains(s.settings.Protocols, "1.2"), strings.Contains(s.settings.Protocols, "1.3"); {
	case has13 && !has12:
		c.MinVersion = tls.VersionTLS13
	case has12 && !has13:
		c.MaxVersion = tls.VersionTLS12
	}
	return c
}

func (s *Source) accepting(auth func(*set) tls.ClientAuthType) *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		set := s.fresh()
		c := set.base()
		c.Certificates, c.ClientCAs, c.ClientAuth = []tls.Certificate{set.own}, set.authorities, auth(set)
		return c, nil
	}}
}

// ServerConfig returns the settings for accepting clients.
func (s *Source) ServerConfig() *tls.Config {
	return s.accepting(func(set *set) tls.ClientAuthType {
		switch set.settings.AuthClients {
		case "no":
			return tls.NoClientCert
		case "optional":
			return tls.VerifyClientCertIfGiven
		}
		return tls.RequireAndVerifyClientCert
	})
}

// HTTPConfig returns the settings for http-port. They let in a caller without a certificate, as probes
// have none. So whatever is not for all to see must ask Certified.
func (s *Source) HTTPConfig() *tls.Config {
	return s.accepting(func(set *set) tls.ClientAuthType {
		if set.settings.AuthClients == "no" {
			return tls.NoClientCert
		}
		return tls.VerifyClientCertIfGiven
	})
}

// Certified reports whether a connection has shown what tls-auth-clients asks for.
func (s *Source) Certified(conn *tls.ConnectionState) bool {
	return s.config.Current().TLS.AuthClients != "yes" || len(conn.VerifiedChains) > 0
}

// PeerServerConfig returns the settings for accepting peers, who must always show a certificate.
func (s *Source) PeerServerConfig() *tls.Config {
	return s.accepting(func(*set) tls.ClientAuthType { return tls.RequireAndVerifyClientCert })
}

// PeerConfig returns the settings for dialing a peer. They check its chain but, as
// Redis does, not its name: nodes are known by addresses that change.
func (s *Source) PeerConfig() *tls.Config {
	c := s.fresh().base()
	c.InsecureSkipVerify = true
	c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &s.fresh().dialing, nil }
	c.VerifyConnection = func(state tls.ConnectionState) error {
		options := x509.VerifyOptions{Roots: s.fresh().authorities, Intermediates: x509.NewCertPool()}
		for _, cert := range state.PeerCertificates[1:] {
			options.Intermediates.AddCert(cert)
		}
		_, err := state.PeerCertificates[0].Verify(options)
		return err
	}
	return c
}
