// Package integration tests the built binary as its users meet it: real processes, stock
// clients, and faults.
//
// Tests assert outcomes and leave times to scripts/bench. With -short the long scenarios
// are skipped; with -full the large ones run at their promised size, as in scripts/soak.
// When a test fails it prints the end of each node's log, and saves the whole of it if
// SHOAL_TEST_LOGS names a folder.
package integration
