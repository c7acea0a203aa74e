package mux

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func never(_, _ time.Duration) bool { return false }

// pair returns the side that opens streams, and the far ends of those.
func pair(t *testing.T) (*Link, <-chan *Stream) {
	near, far := net.Pipe()
	accepted := make(chan *Stream, 16)
	opener, acceptor := NewLink(near, Options{GiveUp: never}), NewLink(far, Options{GiveUp: never, Accept: func(s *Stream) { accepted <- s }})
	for _, l := range []*Link{opener, acceptor} {
		go func() { _ = l.Run() }()
		t.Cleanup(l.Close)
	}
	return opener, accepted
}

// pump writes p to a stream that was opened with a notify that signals stirred.
func pump(s *Stream, stirred <-chan struct{}, p []byte) {
	for {
		n, err := s.WriteNow(p)
		if p = p[n:]; err != nil || len(p) == 0 {
			return
		}
		<-stirred
	}
}

func TestStreamsCarryTheirOwnBytesAndThenEnd(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, accepted := pair(t)
		sent := map[string][]byte{}
		for i := range 12 { // together they fill the Link's queue
			name, stirred := string(rune('a'+i)), make(chan struct{}, 1)
			sent[name] = make([]byte, i*window/3)
			_, _ = rand.NewChaCha8([32]byte{byte(i)}).Read(sent[name])
			s, p := link.Open(name, func() { signal(stirred) }), sent[name]
			go func() {
				pump(s, stirred, p)
				s.Close()
			}()
		}
		for range sent {
			s := <-accepted
			got, err := io.ReadAll(s)
			require.ErrorIs(t, err, ErrClosed)
			assert.True(t, bytes.Equal(sent[s.RemoteAddr().String()], got), s.RemoteAddr())
		}
	})
}

func TestAStreamThatIsNotReadHoldsUpNoOther(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		link, accepted := pair(t)
		link.Open("slow", func() {})
		quick := link.Open("quick", func() {})
		slowEnd, quickEnd := <-accepted, <-accepted
		require.NoError(t, slowEnd.SetWriteDeadline(time.Now().Add(time.Second)))
		n, err := slowEnd.Write(make([]byte, 3*window))
		require.ErrorIs(t, err, os.ErrDeadlineExceeded)
		assert.Equal(t, window, n)

		_, err = quickEnd.Write([]byte("reply"))
		require.NoError(t, err)
		synctest.Wait()
		got := make([]byte, 16)
		n, _ = quick.ReadNow(got)
		assert.Equal(t, "reply", string(got[:n]))
	})
}

func TestALinkToASilentPeerEndsWithItsStreams(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		answered, _ := pair(t)
		near, _ := net.Pipe()
		link := NewLink(near, Options{GiveUp: func(silent, _ time.Duration) bool { return silent >= time.Second }})
		s, began := link.Open("client", func() {}), time.Now()
		require.Error(t, link.Run())
		assert.Equal(t, time.Second, time.Since(began))
		_, err := s.WriteNow([]byte("x"))
		require.ErrorIs(t, err, ErrClosed)
		assert.Nil(t, link.Open("late", func() {}))
		assert.LessOrEqual(t, answered.Silence(), Beat)
	})
}

func TestAPeerThatBreaksTheFormatIsLeft(t *testing.T) {
	frame := func(kind frameKind, id uint64, size int) []byte {
		l := NewLink(nil, Options{})
		l.queue(kind, id, size, make([]byte, size))
		return l.out[1:]
	}
	start := append([]byte{formatVersion}, frame(frameOpen, 1, 0)...)
	for want, input := range map[string][]byte{
		"version 2":            {2},
		"unknown kind":         append(bytes.Clone(start), frame(9, 1, 0)...),
		"out of turn":          append(bytes.Clone(start), frame(frameOpen, 1, 0)...),
		"buffer full":          append(bytes.Clone(start), frame(frameData, 1, 3*maxFrame)...),
		"more than its window": append(bytes.Clone(start), bytes.Repeat(frame(frameData, 1, maxFrame), 1+window/maxFrame)...),
	} {
		near, far := net.Pipe()
		go func() { _, _ = far.Write(input) }()
		assert.ErrorContains(t, NewLink(near, Options{GiveUp: never, Accept: func(*Stream) {}}).Run(), want)
	}
}
