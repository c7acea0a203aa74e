// Package hotkeys finds the keys that take a large share of a cluster's traffic.
//
// Each node's store lists its own busiest keys. This package gathers those lists and merges
// them, once for all who ask. A key is called hot only if its share is too large to be the luck of the sample.
package hotkeys

import "github.com/shoal-cache/shoal/store"

// reportVersion is the version of Report's form between peers.
const reportVersion = 1

// Report is a node's recent traffic, as peers send it to each other.
type Report struct {
	Version int     `json:"version"`
	Shard   string  `json:"-"`
	All     Rates   `json:"all"`
	Keys    []Usage `json:"keys"` // the busiest in database 0
	// OtherKeys are those of other databases, which the first release must not take for the same.
	OtherKeys []Usage `json:"other_keys,omitempty"`
}

// Usage is the traffic of one key.
type Usage struct {
	Key      []byte `json:"key"`
	Database int    `json:"database,omitempty"`
	Rates
}

// Rates are store.Rates, under the names that peers know.
type Rates struct {
	Reads    float64 `json:"reads"`
	Writes   float64 `json:"writes"`
	Bytes    float64 `json:"bytes"`
	Variance float64 `json:"variance"`
}

func (r Rates) uses() float64 { return r.Reads + r.Writes }

func (r Rates) plus(other Rates) Rates {
	return Rates{r.Reads + other.Reads, r.Writes + other.Writes, r.Bytes + other.Bytes, r.Variance + other.Variance}
}

// Source is the part of a store.Store that lists its hottest keys.
type Source interface {
	HotKeys() (hottest []store.HotKey, all store.Rates)
}

func reportOf(source Source) Report {
	hottest, all := source.HotKeys()
	report := Report{Version: reportVersion, All: Rates(all)}
	for _, h := range hottest {
		if usage := (Usage{h.Key, h.Database, Rates(h.Rates)}); h.Database == 0 {
			report.Keys = append(report.Keys, usage)
		} else {
			report.OtherKeys = append(report.OtherKeys, usage)
		}
	}
	return report
}
