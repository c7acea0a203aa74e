package replication

import (
	"context"

	"github.com/shoal-cache/shoal/replication/internal/recovery"
)

// poll puts one question to several nodes at once, each for up to a timeout.
type poll struct {
	host    *Host
	ctx     context.Context
	close   context.CancelFunc
	req     hello
	asked   map[string]bool
	pending int
	replies chan reply
}

type reply struct {
	node   string
	report recovery.Report
	err    error
}

func (h *Host) newPoll(ctx context.Context, req hello) *poll {
	p := &poll{host: h, req: req, asked: map[string]bool{h.opts.Node: true}, replies: make(chan reply)}
	p.ctx, p.close = context.WithCancel(ctx)
	return p
}

func (p *poll) ask(nodes []string) {
	for _, node := range nodes {
		if p.asked[node] {
			continue
		}
		p.asked[node] = true
		p.pending++
		go func() {
			ctx, cancel := context.WithTimeout(p.ctx, p.host.electionTimeout())
			defer cancel()
			a, err := p.host.ask(ctx, node, p.req)
			select {
			case p.replies <- reply{node, a.Report, err}:
			case <-p.ctx.Done():
			}
		}()
	}
}

// next waits for one more node, and reports whether there was one to wait for.
func (p *poll) next(into recovery.Reports) bool {
	if p.pending == 0 {
		return false
	}
	p.pending--
	select {
	case r := <-p.replies:
		if r.err == nil {
			into[r.node] = r.report
		}
		return true
	case <-p.ctx.Done():
		return false
	}
}
