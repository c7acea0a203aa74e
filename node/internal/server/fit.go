package server

import (
	"cmp"
	"slices"
	"time"
)

// fitClients keeps maxclients within the limit on descriptors, which may change at any time.
func (s *Server) fitClients(time.Time) {
	room := s.opts.Descriptors.Fit()
	before := s.opts.Config.Current().MaxClients
	if wanted, now := s.opts.Config.FitClients(room.Clients); now != before {
		s.opts.Logger.Warn("maxclients follows the limit on open files, less a reserve for peers and files; raise 'ulimit -n' for more",
			"maxclients", now, "wanted", wanted, "limit", room.Limit)
	}
	if room.Overdrawn {
		s.shed(room.Keep)
	}
}

// shed closes the clients that have been quiet for longest, all but keep. The node could
// otherwise neither save a vote nor call a peer.
func (s *Server) shed(keep int) {
	clients := s.clients()
	if len(clients) <= keep {
		return
	}
	active := map[*Conn]int64{} // a copy, which holds still while it is sorted
	for _, c := range clients {
		active[c] = c.lastActive.Load()
	}
	slices.SortFunc(clients, func(a, b *Conn) int { return cmp.Compare(active[b], active[a]) })
	s.opts.Logger.Warn("closing the quietest clients, to free descriptors for peers and files", "clients", len(clients)-keep)
	for _, c := range clients[keep:] {
		c.quit()
	}
}
