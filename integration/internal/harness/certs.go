package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"os"
	"time"
)

// Certify returns a certificate for 127.0.0.1, signed by authority or else by itself.
func Certify(t T, name string, authority *tls.Certificate) *tls.Certificate {
	return CertifyUntil(t, name, authority, time.Now().Add(time.Hour))
}

// CertifyUntil is Certify for a certificate that expires at end.
func CertifyUntil(t T, name string, authority *tls.Certificate, end time.Time) *tls.Certificate {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	leaf := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: end, BasicConstraintsValid: true, IsCA: authority == nil,
	}
	if authority == nil {
		authority = &tls.Certificate{Leaf: leaf, PrivateKey: key}
	}
	der, err := x509.CreateCertificate(rand.Reader, leaf, authority.Leaf, key.Public(), authority.PrivateKey)
	Must(t, err)
	leaf, err = x509.ParseCertificate(der)
	Must(t, err)
	return &tls.Certificate{Certificate: [][]byte{der}, PrivateKey: key, Leaf: leaf}
}

// SavePEM writes a certificate and its key to one file, and returns its path.
func SavePEM(t T, path string, cert *tls.Certificate) string {
	key, err := x509.MarshalPKCS8PrivateKey(cert.PrivateKey)
	Must(t, err)
	text := append(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert.Leaf.Raw}), pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})...)
	Must(t, os.WriteFile(path, text, 0o600))
	return path
}
