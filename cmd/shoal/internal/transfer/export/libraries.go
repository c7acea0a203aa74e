package export

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/transfer/remote"
	"github.com/shoal-cache/shoal/slots"
)

// sendLibraries gives every master of the target the libraries of all shards. Where shards differ, the one with the lowest slot wins.
func (e *exporter) sendLibraries(ctx context.Context) error {
	wanted, served := map[string]string{}, 0
	for _, shard := range slices.Backward(e.reader.Shards()) {
		served += shard.Slots.Len()
		for _, l := range shard.Libraries {
			wanted[l.Name] = l.Source
		}
	}
	if served < slots.Count { // a shard has just been lost, whose libraries must not seem deleted
		return nil
	}
	// A function may have gone from one library to another, so the old ones go first.
	var changed []string
	for name, source := range e.libraries {
		if wanted[name] != source {
			changed = append(changed, name)
		}
	}
	for _, name := range changed {
		if err := e.deleteLibrary(ctx, name); err != nil {
			return fmt.Errorf("cannot delete the library %q from the target: %w", name, err)
		}
		delete(e.libraries, name)
	}
	for _, name := range slices.Sorted(maps.Keys(wanted)) {
		if _, sent := e.libraries[name]; sent {
			continue
		}
		if _, _, err := e.Target.AskMasters(ctx, "FUNCTION", "LOAD", "REPLACE", wanted[name]); err != nil {
			return fmt.Errorf("the target refuses the library %q: %w", name, err)
		}
		e.libraries[name] = wanted[name]
	}
	return nil
}

// forgetLibraries has all sent anew.
func (e *exporter) forgetLibraries() {
	for name := range e.libraries {
		e.libraries[name] = "unknown"
	}
}

func (e *exporter) deleteLibrary(ctx context.Context, name string) error {
	return e.Target.Retry(ctx, func(layout *remote.Layout) error {
		for _, m := range layout.Masters {
			_, err := e.Target.Ask(ctx, m.Addr, "FUNCTION", "DELETE", name)
			if err != nil && !strings.Contains(err.Error(), "Library not found") {
				return err
			}
		}
		return nil
	})
}
