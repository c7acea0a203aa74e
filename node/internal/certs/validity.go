package certs

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"slices"
	"time"

	"github.com/shoal-cache/shoal/node/internal/config"
)

// This file judges certificates by their dates.

// checkDates says why peers and clients would refuse a set at some time, or it would refuse them all.
func (s *set) checkDates(now time.Time) error {
	if err := checkDate("the certificate in tls-cert-file", s.own.Leaf, now); err != nil {
		return err
	}
	if err := checkDate("the certificate in tls-client-cert-file", s.dialing.Leaf, now); err != nil {
		return err
	}
	// A bundle may well hold some authorities that have expired.
	isValid := func(cert *x509.Certificate) bool { return checkDate("", cert, now) == nil }
	if len(s.authorityList) == 0 || slices.ContainsFunc(s.authorityList, isValid) {
		return nil
	}
	return checkDate("no authority is valid: the first one's certificate", s.authorityList[0], now)
}

func checkDate(what string, cert *x509.Certificate, now time.Time) error {
	switch {
	case now.After(cert.NotAfter):
		return fmt.Errorf("%s expired at %s", what, cert.NotAfter.Format(time.RFC3339))
	case now.Before(cert.NotBefore):
		return fmt.Errorf("%s is not valid before %s", what, cert.NotBefore.Format(time.RFC3339))
	}
	return nil
}

// replacement reads the files that are to follow s. Those that are out of date cannot, unless s is too.
func (s *set) replacement(settings config.TLS) (*set, error) {
	next, err := load(settings)
	if now := time.Now(); err == nil && s.checkDates(now) == nil {
		err = next.checkDates(now)
	}
	return next, err
}

// addAuthoritiesFrom passes over what is no certificate.
func (s *set) addAuthoritiesFrom(text []byte) {
	for block, rest := pem.Decode(text); block != nil; block, rest = pem.Decode(rest) {
		if cert, err := x509.ParseCertificate(block.Bytes); err == nil && block.Type == "CERTIFICATE" {
			s.authorities.AddCert(cert)
			s.authorityList = append(s.authorityList, cert)
		}
	}
}

// warnOfDates logs once that the set in use is out of date. It needs mu.
func (s *Source) warnOfDates() {
	err := s.current.checkDates(time.Now())
	if err != nil && !s.outOfDate {
		s.logger.Warn("TLS handshakes will fail", "error", err)
	}
	s.outOfDate = err != nil
}
