package config

import (
	"errors"
	"regexp"
	"strconv"
	"strings"
)

// ClientMemory is maxmemory-clients. At most one field is set, and none means no limit.
type ClientMemory struct {
	Auto    bool
	Percent int64 // of maxmemory
	Bytes   int64
}

var percentages = regexp.MustCompile(`^(0|[1-9][0-9]*)%$`)

func parseClientMemory(text string) (ClientMemory, error) {
	switch {
	case text == "":
		return ClientMemory{}, nil
	case strings.EqualFold(text, "auto"):
		return ClientMemory{Auto: true}, nil
	case percentages.MatchString(text):
		percent, err := parseInteger(strings.TrimSuffix(text, "%"), 0, 100)
		if err != nil {
			return ClientMemory{}, errors.New("percentage argument must be less or equal to 100")
		}
		return ClientMemory{Percent: int64(percent)}, nil
	}
	bytes, err := parseSize(text, 0)
	if err != nil {
		return ClientMemory{}, errors.New("argument must be a memory or percent value")
	}
	return ClientMemory{Bytes: bytes}, nil
}

func (m ClientMemory) String() string {
	switch {
	case m.Auto:
		return "auto"
	case m.Percent > 0:
		return strconv.FormatInt(m.Percent, 10) + "%"
	}
	return strconv.FormatInt(m.Bytes, 10)
}
