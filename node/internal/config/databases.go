package config

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/shoal-cache/shoal/store"
)

// databaseCount takes any count that Redis does, as the first release did.
func databaseCount() value {
	return field(func(c *Config) *int { return &c.Databases }, func(text string) (int, error) {
		n, err := parseInteger(text, 1, math.MaxInt32)
		return min(n, store.MaxDatabases), err
	}, strconv.Itoa)
}

func databaseList(at func(*Config) *[]int) value {
	v := field(at, func(text string) (list []int, err error) {
		for word := range strings.FieldsSeq(strings.ReplaceAll(text, ",", " ")) {
			n, err := parseInteger(word, 0, store.MaxDatabases-1)
			if err != nil {
				return nil, err
			}
			list = append(list, n)
		}
		slices.Sort(list)
		return slices.Compact(list), nil
	}, func(list []int) string { return strings.Trim(fmt.Sprint(list), "[]") })
	v.list = true
	return v
}
