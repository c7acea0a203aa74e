package store_test

import (
	"fmt"
	"strings"
	"time"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

// runLine runs a command whose first argument is its key, and returns the reply on one line.
func runLine(session *store.Session, owned *slots.Set, line string) string {
	args, _ := protocol.SplitLine(nil, []byte(line))
	cmd, env := commands[strings.ToLower(string(args[0]))], store.Env{Now: time.Now().UnixMilli(), Slots: owned}
	var out protocol.Writer
	session.Exec(cmd, args, slots.Of(args[1]), env, &out)
	reply, _ := render(out.Buf)
	return reply
}

// One caller gets the right to fill a missing key. A delete takes it away, since what
// that caller has loaded may be stale by then.
func Example_fillLease() {
	s := store.New(store.Options{})
	defer s.Close()
	loader, other := s.NewSession(), s.NewSession()
	lease := func() (token string) { return strings.Fields(runLine(loader, nil, "LEASE.GET page"))[2] }

	token := lease()
	fmt.Println(runLine(other, nil, "LEASE.GET page"))
	runLine(other, nil, "DEL page")
	fmt.Println(runLine(loader, nil, "LEASE.SET page "+token+" stale"))
	fmt.Println(runLine(loader, nil, "LEASE.SET page "+lease()+" fresh"))
	fmt.Println(runLine(other, nil, "LEASE.GET page"))
	// Output:
	// ["busy" $-1 $-1 :-2]
	// :0
	// :1
	// ["hit" "fresh" $-1 :-1]
}

func ExampleStore_HotKeys() {
	s := store.New(store.Options{})
	defer s.Close()
	session := s.NewSession()
	runLine(session, nil, "SET star 1")
	for range 99 {
		runLine(session, nil, "GET star")
	}
	for range 25 {
		runLine(session, nil, "INCR visits")
	}

	hottest, all := s.HotKeys()
	for _, h := range hottest {
		fmt.Printf("%s: %.0f%% of reads, %.0f%% of writes\n", h.Key, 100*h.Rates.Reads/all.Reads, 100*h.Rates.Writes/all.Writes)
	}
	// Output:
	// star: 100% of reads, 4% of writes
	// visits: 0% of reads, 96% of writes
}

func ExampleStore_SetOwners() {
	s := store.New(store.Options{})
	defer s.Close()
	s.SetOwners(func(int) string { return "192.0.2.2:7000" })
	var owned slots.Set
	owned.Add(slots.Range{First: 0, Last: 8191})

	session := s.NewSession()
	fmt.Println(runLine(session, &owned, "SET bar 1")) // slot 5061
	fmt.Println(runLine(session, &owned, "SET foo 1"))
	fmt.Println(s.Len())
	// Output:
	// +OK
	// -MOVED 12182 192.0.2.2:7000
	// 1
}
