package operate

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"time"
)

// logEntry is as much of an event as a terminal shows.
type logEntry struct {
	Time               time.Time
	Kind, Node, Detail string
}

// Events prints the cluster's event log, in local time unless as JSON.
func (o *Operator) Events(ctx context.Context, asJSON bool) error {
	reply, err := o.ask(ctx, o.Seed, "CLUSTER", "EVENTS")
	if err != nil && strings.Contains(err.Error(), "unknown subcommand") {
		return fmt.Errorf("the node at %s runs a build that keeps no events; name an upgraded one with --addr", o.Seed)
	}
	if err != nil {
		return err
	}
	text, err := reply.Text()
	if err != nil {
		return err
	}
	if asJSON {
		var indented bytes.Buffer
		if err := json.Indent(&indented, []byte(text), "", "  "); err != nil {
			return err
		}
		_, err := fmt.Fprintln(o.Out, indented.String())
		return err
	}
	var events []logEntry
	if err := json.Unmarshal([]byte(text), &events); err != nil {
		return err
	}
	o.table("TIME\tKIND\tNODE\tDETAIL", func(w io.Writer) {
		for _, e := range events {
			fmt.Fprintf(w, "%s\t%s\t%s\t%s\n", e.Time.Local().Format("2006-01-02 15:04:05.000 MST"), e.Kind, e.Node, e.Detail)
		}
	})
	return nil
}
