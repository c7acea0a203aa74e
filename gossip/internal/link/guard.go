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

var errSecret = errors.New("the two nodes have different secrets; give every node the same masterauth, or while it changes the old one as masterauth-previous")

// Guard is how a node checks its peers. The zero Guard lets anybody in, in plain text.
type Guard struct {
	key            []byte
	packets        cipher.AEAD
	server, client *tls.Config
	localOnly      bool
	former         []*Guard // oldest first; see secrets.go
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

const (
	refusalOneSecret = "only one of the two nodes has a secret; give every node the same masterauth"
	refusalNotLocal  = "this node has no masterauth, so in protected mode it takes peers from loopback only"
)

// refusal says why a caller is turned away before any proof, if it is.
func (g *Guard) refusal(h hello, from net.Addr) string {
	addr, _ := from.(*net.TCPAddr)
	switch {
	case h.Secret != (g.key != nil):
		return refusalOneSecret
	case h.TLS != (g.server != nil):
		return "only one of the two nodes has tls-cluster yes"
	case g.localOnly && addr != nil && !addr.IP.IsLoopback():
		return refusalNotLocal
	}
	return ""
}

// handshake turns a greeted connection to TLS, and returns what the proofs are made of. That
// covers the greeting, which went in plain text.
func handshake(ctx context.Context, conn *tls.Conn, h hello, node string) (session []byte, err error) {
	if err := conn.HandshakeContext(ctx); err != nil || !h.Secret {
		return nil, err
	}
	state := conn.ConnectionState()
	return state.ExportKeyingMaterial("EXPORTER-shoal-peer", []byte(h.Service+" "+h.From+" "+node), sha256.Size)
}

// secureCall takes the caller's part in TLS and the proofs, as far as the Guard asks for them.
func (g *Guard) secureCall(ctx context.Context, plain net.Conn, h hello, node string) (net.Conn, error) {
	if g.server == nil {
		return plain, nil
	}
	conn := tls.Client(plain, g.client)
	session, err := handshake(ctx, conn, h, node)
	if err != nil || g.key == nil {
		return abrupt{conn}, err
	}
	if _, err := conn.Write(g.mac("call", session)); err != nil {
		return nil, err
	}
	proof := make([]byte, sha256.Size)
	if _, err := io.ReadFull(conn, proof); err != nil {
		return nil, err
	}
	if !hmac.Equal(proof, g.mac("answer", session)) {
		return nil, errSecret
	}
	return abrupt{conn}, nil
}

// secureAnswer takes the other part, and proves whichever of the guards' secrets the caller has.
// The guards differ in nothing else.
func secureAnswer(ctx context.Context, guards []*Guard, plain net.Conn, h hello, node string) (net.Conn, error) {
	if guards[0].server == nil {
		return plain, nil
	}
	conn := tls.Server(plain, guards[0].server)
	session, err := handshake(ctx, conn, h, node)
	if err != nil || guards[0].key == nil {
		return abrupt{conn}, err
	}
	proof := make([]byte, sha256.Size)
	if _, err := io.ReadFull(conn, proof); err != nil {
		return nil, err
	}
	for _, g := range guards {
		if hmac.Equal(proof, g.mac("call", session)) {
			_, err := conn.Write(g.mac("answer", session))
			return abrupt{conn}, err
		}
	}
	_, _ = conn.Write(make([]byte, sha256.Size)) // so that the caller learns why
	return nil, errSecret
}

// abrupt closes without TLS's farewell, which waits for seconds on a peer that has stopped reading.
type abrupt struct{ *tls.Conn }

func (c abrupt) Close() error { return c.NetConn().Close() }

// Seal returns a packet as it is to be sent: once for each secret that its receiver may have.
func (g *Guard) Seal(packet []byte) (sealed [][]byte) {
	for _, each := range g.all() {
		if each.packets == nil {
			sealed = append(sealed, packet)
		} else {
			sealed = append(sealed, each.packets.Seal(nil, nil, packet, nil))
		}
	}
	return sealed
}

// Open returns a copy of what a packet holds, or nil if it is not from a peer.
func (g *Guard) Open(packet []byte, from *net.UDPAddr) []byte {
	takesPlain := false
	for _, each := range g.all() {
		if each.packets == nil {
			takesPlain = !each.localOnly || from.IP.IsLoopback()
		} else if plain, err := each.packets.Open(nil, nil, packet, nil); err == nil {
			return plain
		}
	}
	if !takesPlain {
		return nil
	}
	return append([]byte(nil), packet...)
}
