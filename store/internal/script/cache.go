package script

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

const (
	// maxCached bounds the memory of cached scripts. Clients send one again when told NOSCRIPT.
	maxCached    = 16 << 20
	maxSource    = vm.MaxSource
	digestLength = 2 * sha1.Size
	chunkName    = "@user_script"
)

func compile(source, digest string) (s *script, err error) {
	s = &script{name: digest, source: source}
	if s.declared = strings.HasPrefix(source, shebang); s.declared {
		end := strings.IndexByte(source, '\n')
		if end < 0 {
			return nil, core.Errorf("Invalid script shebang")
		}
		if s.flags, err = parseShebang(source[:end]); err != nil {
			return nil, err
		}
		source = source[end:] // the line still counts
	}
	if s.program, err = vm.Compile(source, chunkName); err != nil {
		return nil, core.Errorf("Error compiling script (new function): %v", err)
	}
	return s, nil
}

// cache holds scripts by digest. When full it drops the oldest that has not been used lately.
type cache struct {
	mu       sync.RWMutex
	byDigest map[string]*script
	queue    []*script
	size     int
	evicted  atomic.Int64
	// anyCrosses says that one with allow-cross-slot-keys has been added. Until then EVALSHA need not look before it locks.
	anyCrosses atomic.Bool
}

func digestOf(text []byte) (digest [digestLength]byte) {
	sum := sha1.Sum(text)
	hex.Encode(digest[:], sum[:])
	return digest
}

// find returns the script with a digest in any letter case, or nil.
func (c *cache) find(digest []byte) *script {
	if len(digest) != digestLength {
		return nil
	}
	c.mu.RLock()
	defer c.mu.RUnlock()
	s := c.byDigest[string(digest)]
	if s == nil {
		s = c.byDigest[string(bytes.ToLower(digest))]
	}
	if s != nil && !s.used.Load() {
		s.used.Store(true)
	}
	return s
}

// load returns the script with the given source, which it compiles if need be.
func (c *cache) load(source []byte) (*script, error) {
	if len(source) > maxSource {
		return nil, core.Errorf("A script cannot be longer than %d bytes", maxSource)
	}
	digest := digestOf(source)
	if s := c.find(digest[:]); s != nil {
		return s, nil
	}
	s, err := compile(string(source), string(digest[:]))
	if err == nil {
		c.add(s)
	}
	return s, err
}

func (c *cache) add(s *script) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.byDigest[s.name] != nil {
		return
	}
	for c.size += s.program.Size(); c.size > maxCached && len(c.queue) > 0; {
		oldest := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		if oldest.used.Swap(false) {
			c.queue = append(c.queue, oldest)
		} else {
			c.size -= oldest.program.Size()
			delete(c.byDigest, oldest.name)
			c.evicted.Add(1)
		}
	}
	if s.flags.has(allowCrossSlotKeys) {
		c.anyCrosses.Store(true)
	}
	if c.byDigest == nil {
		c.byDigest = map[string]*script{}
	}
	c.byDigest[s.name], c.queue = s, append(c.queue, s)
}

func (c *cache) stats() (count, bytes, evicted int64) {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return int64(len(c.byDigest)), int64(c.size), c.evicted.Load()
}

func (c *cache) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byDigest, c.queue, c.size = nil, nil, 0
}
