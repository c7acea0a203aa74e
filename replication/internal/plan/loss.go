package plan

import "slices"

// This file judges which losses a group would survive.

// minDomains is how many hosts, or zones, a cluster needs before it can be expected to
// survive the loss of one. With two, one of them always has a majority of some group's voters.
const minDomains = 3

// Voter is a voting member as its leader sees it.
type Voter struct {
	Node string
	// Live says that it answers and is in sync.
	Live bool
	// CanServe says that it holds the data, and could get whatever it lacks from the others.
	CanServe bool
}

// Survives reports whether the voters could elect a master with every acknowledged write, if the lost nodes died now.
func Survives(voters []Voter, lost func(node string) bool) bool {
	live, heir := 0, false
	for _, v := range voters {
		if v.Live && !lost(v.Node) {
			live++
			heir = heir || v.CanServe
		}
	}
	return heir && live > len(voters)/2
}

// FatalLoss names a host or zone without which the voters would not survive, or returns "".
func FatalLoss(voters []Voter, places map[string]Place) string {
	for _, domain := range []struct {
		kind string
		of   func(Place) string
	}{
		{"host", func(p Place) string { return p.Host }},
		{"zone", func(p Place) string { return p.Zone }},
	} {
		var known []string
		for _, p := range places {
			if name := domain.of(p); name != "" && len(known) < minDomains && !slices.Contains(known, name) {
				known = append(known, name)
			}
		}
		if len(known) < minDomains {
			continue
		}
		for _, v := range voters {
			name := domain.of(places[v.Node])
			if name != "" && !Survives(voters, func(node string) bool { return domain.of(places[node]) == name }) {
				return domain.kind + " " + name
			}
		}
	}
	return ""
}
