package script

import (
	"bytes"
	"crypto/sha1"
	"encoding/hex"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/script/internal/vm"
)

const (
	// maxCached bounds the memory of cached scripts. Clients send one again when told NOSCRIPT.
	maxCached    = 16 << 20
	digestLength = 2 * sha1.Size
	chunkName    = "@user_script"
)

// script is a compiled script with what its first line declares.
type script struct {
	digest, source string
	program        *vm.Program
	used           atomic.Bool // since eviction last passed it
	coolOff        coolOff     // since a replica stopped it

	declared                      bool // it begins with #!lua
	noWrites, allowOOM, noCluster bool
}

func compile(source, digest string) (*script, error) {
	s := &script{digest: digest, source: source}
	if strings.HasPrefix(source, "#!") {
		end := strings.IndexByte(source, '\n')
		if end < 0 {
			return nil, core.Errorf("Invalid script shebang")
		}
		if err := s.declare(strings.Fields(source[:end])); err != nil {
			return nil, err
		}
		source = source[end:] // the line still counts
	}
	var err error
	if s.program, err = vm.Compile(source, chunkName); err != nil {
		return nil, core.Errorf("Error compiling script (new function): %v", err)
	}
	return s, nil
}

func (s *script) declare(words []string) error {
	if s.declared = true; words[0] != "#!lua" {
		return core.Errorf("Unexpected engine in script shebang: %.128s", words[0])
	}
	for _, option := range words[1:] {
		flags, found := strings.CutPrefix(option, "flags=")
		if !found {
			return core.Errorf("Unknown lua shebang option: %.128s", option)
		}
		for flag := range strings.SplitSeq(flags, ",") {
			switch flag {
			case "no-writes":
				s.noWrites = true
			case "allow-oom":
				s.allowOOM = true
			case "no-cluster":
				s.noCluster = true
			case "", "allow-stale", "allow-cross-slot-keys":
			default:
				return core.Errorf("Unexpected flag in script shebang: %.128s", flag)
			}
		}
	}
	return nil
}

// admit refuses a script whose flags do not suit the command or the node.
func (s *script) admit(tx *core.Tx, readOnly bool) error {
	switch {
	case s.noCluster && tx.Env().Slots != nil:
		return core.Errorf("Can not run script on cluster, 'no-cluster' flag is set.")
	case !s.declared || s.noWrites:
		return nil
	case readOnly:
		return core.Errorf("Can not execute a script with write flag using *_ro command.")
	case tx.Full() && !s.allowOOM:
		return protocol.Error("OOM allow-oom flag is not set on the script, can not run it when used memory > 'maxmemory'")
	}
	return nil
}

// cache holds scripts by digest. When full it drops the oldest that has not been used lately.
type cache struct {
	mu       sync.RWMutex
	byDigest map[string]*script
	queue    []*script
	size     int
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
	if len(source) > vm.MaxSource {
		return nil, core.Errorf("A script cannot be longer than %d bytes", vm.MaxSource)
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
	if c.byDigest[s.digest] != nil {
		return
	}
	for c.size += s.program.Size(); c.size > maxCached && len(c.queue) > 0; {
		oldest := c.queue[0]
		c.queue[0], c.queue = nil, c.queue[1:]
		if oldest.used.Swap(false) {
			c.queue = append(c.queue, oldest)
		} else {
			c.size -= oldest.program.Size()
			delete(c.byDigest, oldest.digest)
		}
	}
	if c.byDigest == nil {
		c.byDigest = map[string]*script{}
	}
	c.byDigest[s.digest], c.queue = s, append(c.queue, s)
}

func (c *cache) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.byDigest, c.queue, c.size = nil, nil, 0
}
