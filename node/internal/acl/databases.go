package acl

import (
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/store"
)

// This file is Valkey's rules for databases.

// setDatabases takes a list, as in db=0,1.
func (s *selector) setDatabases(list string) error {
	var databases []int
	for text := range strings.SplitSeq(list, ",") {
		n, err := strconv.Atoi(text)
		switch {
		case err != nil:
			return errSyntax
		case n < 0:
			return complaint("The provided database ID is out of range")
		}
		databases = append(databases, n)
	}
	slices.Sort(databases)
	s.allDatabases, s.databases = false, slices.Compact(databases)
	return nil
}

// checkDatabases wants the databases that a call names, and the selected one if the call uses that.
func (s *selector) checkDatabases(cmd *store.Command, args [][]byte, selected int) lack {
	if s.allDatabases || cmd.Flags&store.PubSub != 0 { // channels are in no database
		return lack{}
	}
	for _, i := range databaseIndexes(cmd, args) {
		if n, err := strconv.Atoi(string(args[i])); err != nil || !slices.Contains(s.databases, n) {
			return lack{Database, args[i], i}
		}
	}
	if usesAll(cmd, args) || usesSelected(cmd, args) && !slices.Contains(s.databases, selected) {
		container, _, _ := strings.Cut(cmd.Name, "|")
		return lack{reason: Database, object: []byte(container)} // Valkey's wording
	}
	return lack{}
}

// databaseIndexes returns the positions of the arguments that name databases.
func databaseIndexes(cmd *store.Command, args [][]byte) (indexes []int) {
	switch cmd.Name {
	case "select":
		return []int{1}
	case "swapdb":
		return []int{1, 2}
	case "move":
		return []int{2}
	case "copy":
		for i := 4; i < len(args); i++ {
			if strings.EqualFold(string(args[i-1]), "db") {
				indexes = append(indexes, i)
			}
		}
	}
	return indexes
}

// usesAll holds for tracking by broadcast too, whose notices name the keys of every database.
func usesAll(cmd *store.Command, args [][]byte) bool {
	switch cmd.Name {
	case "flushall", "sync", "feed|start":
		return true
	case "client|tracking":
		return keysReached(cmd, args) != nil
	}
	return false
}

func usesSelected(cmd *store.Command, args [][]byte) bool {
	usesData := cmd.Flags&(store.ReadOnly|store.Write|store.RunsScript) != 0 || len(cmd.KeyIndexes(nil, args)) > 0
	return usesData && cmd.Name != "swapdb"
}
