package proxy

import (
	"github.com/shoal-cache/shoal/node/internal/command"
	"github.com/shoal-cache/shoal/node/internal/forward"
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store"
)

// A client that has sent a script once expects its digest to work with any key, and after a failover.
// So the entry node keeps the script in its own cache, and hands it to each owner that may lack it.

// maxSupplied is how many digests an upstream remembers.
const maxSupplied = 256

// rememberScript puts the script of an EVAL into this node's cache.
func (s *Session) rememberScript(cmd *command.Command, args [][]byte) {
	named := &s.proxy.named
	if cmd != named.eval && cmd != named.evalRO {
		return
	}
	if keys, ok := protocol.ParseInt(args[2]); ok && 0 <= keys && keys <= int64(len(args)-3) {
		// If it does not compile, the owner says so.
		s.caller.Store.Exec(named.scriptLoad.Spec, append(words("SCRIPT", "LOAD"), args[1]), store.NoSlot, store.Env{}, new(protocol.Writer))
	}
}

// supplyScript has the owner load the script that an EVALSHA names, and remembers that of an EVAL.
func (s *Session) supplyScript(u *upstream, st statement) {
	s.rememberScript(st.cmd, st.args)
	if named := &s.proxy.named; st.cmd != named.evalSHA && st.cmd != named.evalSHARO {
		return
	}
	digest := st.args[1]
	if _, supplied := u.scripts[string(digest)]; supplied {
		return
	}
	source, known := s.proxy.opts.Store.Script(digest)
	if !known {
		return
	}
	if u.scripts == nil || len(u.scripts) >= maxSupplied {
		u.scripts = map[string]struct{}{}
	}
	u.scripts[string(digest)] = struct{}{}
	u.setUp("SCRIPT", "LOAD", source)
}

// noteReply notices that the owner's cache has lost a script.
func (u *upstream) noteReply(reply []byte) {
	if forward.IsError(reply) && hasCode(forward.Line(reply), "NOSCRIPT") {
		u.scripts = nil
	}
}
