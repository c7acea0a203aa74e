package link

import (
	"context"
	"crypto/aes"
	"crypto/cipher"
	"crypto/ed25519"
	"crypto/hmac"
	"crypto/pbkdf2"
	"crypto/rand"
	"crypto/sha256"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"net"
	"sync"
)

// This file keeps strangers off the peer port.
//
// With a secret, a connection turns to TLS after its hello, and each end then
// sends a MAC of that session's keying material, under a key derived from the
// secret. So the certificate need not be trusted: whoever sits in between has
// two sessions, and neither proof fits the other. The caller goes first, so that
// calling a node yields nothing to test guesses against.

// stretch is the cost of testing a guess against a packet or a proof: some 20 ms.
const stretch = 100_000

var errSecret = errors.New("the two nodes have different secrets; give every node the same masterauth")

// Guard is how a node checks its peers. The zero Guard lets anybody in, in plain text.
type Guard struct {
	key            []byte
	packets        cipher.AEAD
	server, client *tls.Config
	localOnly      bool
}

// NewGuard returns a Guard that demands a secret, certificates, or both. Without
// a secret, localOnly turns away the peers that are not on loopback.
func NewGuard(secret string, server, client *tls.Config, localOnly bool) (*Guard, error) {
	g := &Guard{server: server, client: client, localOnly: localOnly && secret == ""}
	if secret == "" {
		return g, nil
	}
	key, err := pbkdf2.Key(sha256.New, secret, []byte("shoal peers 1"), stretch, sha256.Size)
	if err != nil {
		return nil, err
	}
	g.key = key
	block, err := aes.NewCipher(g.mac("packets", nil))
	if err != nil {
		return nil, err
	}
	if g.packets, err = cipher.NewGCMWithRandomNonce(block); err != nil || server != nil {
		return g, err
	}
	g.client = &tls.Config{MinVersion: tls.VersionTLS13, InsecureSkipVerify: true} // the proofs verify
	g.server, err = anonymous()
	return g, err
}

var anonymous = sync.OnceValues(func() (*tls.Config, error) {
	public, private, err := ed25519.GenerateKey(nil)
	if err != nil {
		return nil, err
	}
	cert, err := x509.CreateCertificate(rand.Reader, &x509.Certificate{}, &x509.Certificate{}, public, private)
	return &tls.Config{
		MinVersion: tls.VersionTLS13, SessionTicketsDisabled: true,
		Certificates: []tls.Certificate{{Certificate: [][]byte{cert}, PrivateKey: private}},
	}, err
})

func (g *Guard) mac(purpose string, data []byte) []byte {
	h := hmac.New(sha256.New, g.key)
	h.Write([]byte(purpose))
	h.Write(data)
	return h.Sum(nil)
}

// refusal says why a caller is turned away before any proof, if it is.
func (g *Guard) refusal(h hello, from net.Addr) string {
	addr, _ := from.(*net.TCPAddr)
	switch {
	case h.Secret != (g.key != nil):
		return "only one of the two nodes has a secret; give every node the same masterauth"
	case h.TLS != (g.server != nil):
		return "only one of the two nodes has tls-cluster yes"
	case g.localOnly && addr != nil && !addr.IP.IsLoopback():
		return "this node has no masterauth, so in protected mode it takes peers from loopback only"
	}
	return ""
}

// secure turns a greeted connection to TLS and trades proofs, as far as the Guard asks. The
// proofs cover the greeting, which went in plain text.
func (g *Guard) secure(ctx context.Context, plain net.Conn, h hello, node string, calling bool) (net.Conn, error) {
	if g.server == nil {
		return plain, nil
	}
	conn := tls.Server(plain, g.server)
	if calling {
		conn = tls.Client(plain, g.client)
	}
	if err := conn.HandshakeContext(ctx); err != nil || g.key == nil {
		return abrupt{conn}, err
	}
	state := conn.ConnectionState()
	session, err := state.ExportKeyingMaterial("EXPORTER-shoal-peer", []byte(h.Service+" "+h.From+" "+node), sha256.Size)
	if err != nil {
		return nil, err
	}
	ours, theirs := g.mac("answer", session), g.mac("call", session)
	if calling {
		ours, theirs = theirs, ours
		if _, err := conn.Write(ours); err != nil {
			return nil, err
		}
	}
	got := make([]byte, len(theirs))
	if _, err := io.ReadFull(conn, got); err != nil {
		return nil, err
	}
	proven := hmac.Equal(got, theirs)
	if !calling {
		if !proven {
			clear(ours)
		}
		_, err = conn.Write(ours)
	}
	if !proven {
		return nil, errSecret
	}
	return abrupt{conn}, err
}

// abrupt closes without TLS's farewell, which waits for seconds on a peer that has stopped reading.
type abrupt struct{ *tls.Conn }

func (c abrupt) Close() error { return c.NetConn().Close() }

// Seal returns a packet as it is to be sent.
func (g *Guard) Seal(packet []byte) []byte {
	if g.packets == nil {
		return packet
	}
	return g.packets.Seal(nil, nil, packet, nil)
}

// Open returns a copy of what a packet holds, or nil if it is not from a peer.
func (g *Guard) Open(packet []byte, from *net.UDPAddr) []byte {
	switch {
	case g.packets != nil:
		plain, _ := g.packets.Open(nil, nil, packet, nil)
		return plain
	case g.localOnly && !from.IP.IsLoopback():
		return nil
	}
	return append([]byte(nil), packet...)
}
