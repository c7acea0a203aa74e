package operate

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/cmd/shoal/internal/triage"
)

var errUndrained = errors.New("somebody has undrained the host meanwhile")

// findHost returns the IP address, as the cluster knows it, of a host that an operator has named.
func findHost(ctx context.Context, c triage.Cluster, name string) (string, error) {
	hosts := slices.Clone(c.Drained)
	for _, n := range c.Nodes() {
		hosts = append(hosts, n.Host)
	}
	slices.Sort(hosts)
	hosts = slices.Compact(hosts)
	if _, _, err := net.SplitHostPort(name); err == nil {
		return "", fmt.Errorf("%q has a port; name a whole host, of %s", name, strings.Join(hosts, ", "))
	}
	ips, err := net.DefaultResolver.LookupIP(ctx, "ip", strings.Trim(name, "[]"))
	if err != nil {
		return "", fmt.Errorf("%w; the cluster's hosts are %s", err, strings.Join(hosts, ", "))
	}
	matches := slices.DeleteFunc(slices.Clone(hosts), func(host string) bool { return !slices.ContainsFunc(ips, net.ParseIP(host).Equal) })
	switch len(matches) {
	case 0:
		return "", fmt.Errorf("the cluster has no node on host %q; its hosts are %s", name, strings.Join(hosts, ", "))
	case 1:
		return matches[0], nil
	}
	return "", fmt.Errorf("%q stands for several hosts; name one of %s", name, strings.Join(matches, ", "))
}

func (o *Operator) surveyHost(ctx context.Context, name string) (c triage.Cluster, host string, err error) {
	if c, err = o.survey(ctx); err != nil {
		return c, "", err
	}
	if c.Drained == nil {
		return c, "", fmt.Errorf("the node at %s runs a version that knows no drained hosts; upgrade all nodes first", o.Seed)
	}
	host, err = findHost(ctx, c, name)
	return c, host, err
}

// Drain empties a host of masters and votes, and returns when its nodes may be stopped.
func (o *Operator) Drain(ctx context.Context, name string) error {
	c, host, err := o.surveyHost(ctx, name)
	if err != nil {
		return err
	}
	if err := c.CheckDrain(host); err != nil {
		return err
	}
	c.Drained = append(c.Drained, host)
	fmt.Fprintf(o.Out, "Drain host %s.\n", host)
	remains := c.RemainsOn(host)
	o.list(remains.Leaving)
	if o.DryRun {
		o.list(remains.Staying)
		fmt.Fprintln(o.Out, "This was a dry run: nothing has changed.")
		return nil
	}
	if _, err := o.ask(ctx, o.Seed, "CLUSTER", "DRAIN", host); err != nil {
		return err
	}
	remains, err = o.awaitDrained(ctx, host)
	if errors.Is(err, errUndrained) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w. The order stands until shoal cluster undrain %s", err, host)
	}
	fmt.Fprintf(o.Out, "Host %s is drained, and its nodes may be stopped. Afterwards run: shoal cluster undrain %[1]s\n", host)
	o.list(remains.Staying)
	return nil
}

func (o *Operator) list(sentences []string) {
	for _, sentence := range sentences {
		fmt.Fprintf(o.Out, "  %s.\n", sentence)
	}
}

// awaitDrained waits for as long as the host is getting emptier, or a replica takes its copy.
func (o *Operator) awaitDrained(ctx context.Context, host string) (triage.Remains, error) {
	// A spare needs a moment to show that it stands in, and a new master to choose its witness.
	const quiet = 20 * pollPause
	var last triage.Remains
	for changed := time.Now(); ; {
		if err := sleep(ctx, surveyPause); err != nil {
			return last, err
		}
		c, err := o.survey(ctx)
		if err != nil {
			return last, err
		}
		now := c.RemainsOn(host)
		if !slices.Equal(now.Leaving, last.Leaving) || now.Copying {
			changed = time.Now()
		}
		switch last = now; {
		case !slices.Contains(c.Drained, host):
			return now, errUndrained
		case len(now.Leaving) == 0 && time.Since(changed) > quiet:
			return now, nil
		case time.Since(changed) > 2*agreeTimeout:
			return now, fmt.Errorf("host %s is not empty: %s", host, strings.Join(now.Leaving, "; "))
		}
	}
}

// Undrain lets masters and votes return to a host.
func (o *Operator) Undrain(ctx context.Context, name string) error {
	c, host, err := o.surveyHost(ctx, name)
	if err != nil {
		return err
	}
	if o.DryRun {
		fmt.Fprintf(o.Out, "Undrain host %s.\nThis was a dry run: nothing has changed.\n", host)
		return nil
	}
	if _, err := o.ask(ctx, o.Seed, "CLUSTER", "UNDRAIN", host); err != nil {
		return err
	}
	if slices.Contains(c.Drained, host) {
		fmt.Fprintf(o.Out, "Host %s is no longer drained. Votes return now, and masters once the cluster has been calm for a while.\n", host)
	} else {
		fmt.Fprintf(o.Out, "Host %s was not drained.\n", host)
	}
	return nil
}
