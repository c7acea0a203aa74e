package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/shoal-cache/shoal/client"
	"github.com/shoal-cache/shoal/integration/internal/harness"
)

func init() {
	register("recovery", "how soon the Go client follows a promotion, when its one seed was the master", recovery)
}

func recovery(b *bench) {
	const faults = 3 // of each kind, in each round
	fmt.Printf("3+3; %d faults of each kind a round. From the successor's first write until the client has both read and written.\n", faults)
	fmt.Println("A busy client calls as the fault strikes; an idle one first calls after the promotion.")
	servers := []harness.Option{b.shoal(), sharedCores()}
	b.compare(side{"client", func(t harness.T, record recorder) {
		cluster := harness.StartCluster(t, 3, 1, servers...)
		for _, kind := range []struct {
			name          string
			lose, restore func(*harness.Node)
		}{{"SIGKILL", (*harness.Node).Kill, (*harness.Node).Start}, {"SIGSTOP", (*harness.Node).Pause, (*harness.Node).Resume}} {
			var busy, idle []float64
			for range faults {
				master := cluster.MasterOf("k")
				times := followPromotion(t, master, cluster.ReplicaOf("k"), kind.lose)
				busy, idle = append(busy, times[0]), append(idle, times[1])
				kind.restore(master)
				cluster.WaitHealthy()
			}
			record(kind.name+", busy", "worst ms", slices.Max(busy))
			record(kind.name+", idle", "worst ms", slices.Max(idle))
		}
	}})
}

// followPromotion returns the milliseconds that a busy and an idle client took.
func followPromotion(t harness.T, master, replica *harness.Node, lose func(*harness.Node)) (times [2]float64) {
	clients := [2]*client.Client{openOwn(t, master), openOwn(t, master)}
	for _, c := range clients {
		defer c.Close()
		harness.Must(t, c.Set(context.Background(), "k", nil, 0))
	}
	var recovered [2]time.Time
	var group errgroup.Group
	call := func(i int) {
		group.Go(func() error {
			defer func() { recovered[i] = time.Now() }()
			return readAndWrite(clients[i], "k")
		})
	}
	lose(master)
	call(0)
	writeAt(t, replica, "k")
	promoted := time.Now()
	call(1)
	harness.Must(t, group.Wait())
	for i := range times {
		times[i] = max(0, milliseconds(recovered[i].Sub(promoted)))
	}
	return times
}

func readAndWrite(c *client.Client, key string) error {
	ctx, cancel := context.WithTimeout(context.Background(), harness.WaitLimit)
	defer cancel()
	var both errgroup.Group
	both.Go(func() error {
		_, err := c.Get(ctx, key)
		return err
	})
	both.Go(func() error {
		for {
			if err := c.Set(ctx, key, nil, 0); !errors.Is(err, client.ErrUnknownOutcome) {
				return err
			}
		}
	})
	return both.Wait()
}
