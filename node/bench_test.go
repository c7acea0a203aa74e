package node_test

import (
	"io"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/node"
)

// BenchmarkRoundTrip counts the allocations of a whole node for one command, socket to socket.
func BenchmarkRoundTrip(b *testing.B) {
	n, err := node.Start(node.Options{Directives: map[string]string{"port": "0"}, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(b, err)
	defer n.Close()
	conn, err := net.Dial("tcp", n.Addr())
	require.NoError(b, err)
	defer conn.Close()
	value := "$100\r\n" + strings.Repeat("v", 100) + "\r\n"
	for _, c := range []struct{ name, request, reply string }{
		{"SET", "*3\r\n$3\r\nSET\r\n$1\r\nk\r\n" + value, "+OK\r\n"},
		{"GET", "*2\r\n$3\r\nGET\r\n$1\r\nk\r\n", value},
	} {
		b.Run(c.name, func(b *testing.B) {
			b.ReportAllocs()
			request, reply := []byte(c.request), make([]byte, len(c.reply))
			for b.Loop() {
				if _, err = conn.Write(request); err == nil {
					_, err = io.ReadFull(conn, reply)
				}
				if err != nil || string(reply) != c.reply {
					b.Fatalf("got %q, %v", reply, err)
				}
			}
		})
	}
}
