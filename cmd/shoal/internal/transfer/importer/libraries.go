package importer

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/scratch"
)

// libraries brings the source's functions to every master of the target. They lie in no lane, so it runs the source's
// commands on a copy of its own, and sends the target the outcome, which does no harm if it is sent twice.
type libraries struct {
	target *remote.Server

	mu        sync.Mutex
	mirror    *scratch.Keyspace
	published map[string]string // the sources that the target has been sent, by name
}

func newLibraries(target *remote.Server) *libraries {
	return &libraries{target: target, mirror: scratch.New(time.Now().UnixMilli()), published: map[string]string{}}
}

func (l *libraries) close() { l.mirror.Close() }

func (l *libraries) count() int { return len(l.wanted()) }

// start takes the libraries of a snapshot in place of all others. It sends nothing yet.
func (l *libraries) start(sources []string) error {
	if _, err := l.mirror.Do(0, remote.Words("FUNCTION", "FLUSH")...); err != nil {
		return err
	}
	for _, source := range sources {
		if _, err := l.mirror.Do(0, remote.Words("FUNCTION", "LOAD", "REPLACE", source)...); err != nil {
			firstLine, _, _ := strings.Cut(source, "\n")
			return fmt.Errorf("the library %.100q cannot be loaded: %w", firstLine, err)
		}
	}
	return nil
}

func (l *libraries) wanted() map[string]string {
	list, _ := l.mirror.Do(0, remote.Words("FUNCTION", "LIST", "WITHCODE")...) // it cannot fail
	return remote.ParseLibraries(list)
}

// checkUnclaimed fails if a library would replace one of the target's own.
func (l *libraries) checkUnclaimed(ctx context.Context) error {
	present, err := l.target.Libraries(ctx)
	for name, source := range l.wanted() {
		if own, has := present[name]; has && own != source {
			return fmt.Errorf("the target has another library called %q. Pass --merge to replace it", name)
		}
	}
	return err
}

// publish sends the target what has changed. Deletions go first, since a function may have moved to another library.
func (l *libraries) publish(ctx context.Context) error {
	wanted := l.wanted()
	for name := range l.published {
		if _, stays := wanted[name]; stays {
			continue
		}
		err := l.target.Retry(ctx, func(layout *remote.Layout) error {
			for _, m := range layout.Masters {
				if _, err := l.target.Ask(ctx, m.Addr, "FUNCTION", "DELETE", name); err != nil && !isNoLibrary(err) {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return fmt.Errorf("cannot delete the library %q from the target: %w", name, err)
		}
		delete(l.published, name)
	}
	for name, source := range wanted {
		if l.published[name] == source {
			continue
		}
		l.published[name] = source
		if _, _, err := l.target.AskMasters(ctx, "FUNCTION", "LOAD", "REPLACE", source); err != nil {
			l.published[name] = "" // some masters may have it
			return fmt.Errorf("cannot load the library %q into the target: %w", name, err)
		}
	}
	return nil
}

func isNoLibrary(err error) bool { return strings.Contains(err.Error(), "Library not found") }

// follow carries out a FUNCTION command of the source. Each master of a cluster sends the same one, so it may be a repeat.
func (l *libraries) follow(ctx context.Context, args [][]byte) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	switch replace := []byte("REPLACE"); strings.ToLower(string(args[1])) {
	case "load":
		args = [][]byte{args[0], args[1], replace, args[len(args)-1]}
	case "restore":
		if !strings.EqualFold(string(args[len(args)-1]), "flush") {
			args = append(slices.Clone(args[:3]), replace)
		}
	}
	if _, err := l.mirror.Do(0, args...); err != nil && !isNoLibrary(err) {
		return fmt.Errorf("cannot follow the source's FUNCTION %.20s: %w", args[1], err)
	}
	return l.publish(ctx)
}
