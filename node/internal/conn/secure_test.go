package conn

import (
	"net"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestNothingIsWrittenToTheDescriptorOfAClosedTLSSocket(t *testing.T) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer l.Close()
	client, err := net.Dial("tcp", l.Addr().String())
	require.NoError(t, err)
	defer client.Close()
	socket, err := underListener{l}.Accept()
	require.NoError(t, err)
	under := socket.(*underTLS)
	newSecure(nil, under, directTo(under.TCPConn))

	require.NoError(t, under.Close())
	_, err = under.Write([]byte("an alert"))
	assert.ErrorIs(t, err, net.ErrClosed)
}
