package config

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
)

// value moves one setting between its text and its field.
type value struct {
	set  func(c *Config, text string) error
	get  func(c *Config) string
	list bool // a line may give it several words
}

// field makes the value of a field from its parser and printer.
func field[T any](at func(*Config) *T, parse func(string) (T, error), format func(T) string) value {
	return value{
		set: func(c *Config, text string) error {
			parsed, err := parse(text)
			if err == nil {
				*at(c) = parsed
			}
			return err
		},
		get: func(c *Config) string { return format(*at(c)) },
	}
}

func same(s string) string { return s }

func text(at func(*Config) *string) value {
	return field(at, func(s string) (string, error) { return s, nil }, same)
}

func ip(at func(*Config) *string) value {
	return field(at, func(s string) (string, error) {
		if _, err := netip.ParseAddr(s); err != nil && s != "" {
			return "", errors.New("argument must be an IP address")
		}
		return s, nil
	}, same)
}

func oneOf(at func(*Config) *string, choices ...string) value {
	return field(at, func(s string) (string, error) {
		if s = strings.ToLower(s); !slices.Contains(choices, s) {
			return "", errors.New("argument(s) must be one of the following: " + strings.Join(choices, ", "))
		}
		return s, nil
	}, same)
}

func yesNo(at func(*Config) *bool) value {
	return field(at, func(s string) (bool, error) {
		if s = strings.ToLower(s); s != "yes" && s != "no" {
			return false, errors.New("argument must be 'yes' or 'no'")
		}
		return s == "yes", nil
	}, func(on bool) string {
		if on {
			return "yes"
		}
		return "no"
	})
}

func between(least, most int64) error {
	return fmt.Errorf("argument must be between %d and %d inclusive", least, most)
}

func parseInteger(s string, least, most int) (int, error) {
	n, err := strconv.Atoi(s)
	switch {
	case err != nil:
		return 0, errors.New("argument couldn't be parsed into an integer")
	case n < least || n > most:
		return 0, between(int64(least), int64(most))
	}
	return n, nil
}

func integer(least, most int, at func(*Config) *int) value {
	return field(at, func(s string) (int, error) { return parseInteger(s, least, most) }, strconv.Itoa)
}

func port(at func(*Config) *int) value { return integer(0, math.MaxUint16, at) }

func duration(unit time.Duration, least int, at func(*Config) *time.Duration) value {
	return field(at, func(s string) (time.Duration, error) {
		n, err := parseInteger(s, least, math.MaxInt32)
		return time.Duration(n) * unit, err
	}, func(d time.Duration) string { return strconv.FormatInt(int64(d/unit), 10) })
}

var units = map[string]int64{"": 1, "b": 1, "k": 1e3, "kb": 1 << 10, "m": 1e6, "mb": 1 << 20, "g": 1e9, "gb": 1 << 30}

func size(least int64, at func(*Config) *int64) value {
	return field(at, func(s string) (int64, error) { return parseSize(s, least) }, func(n int64) string { return strconv.FormatInt(n, 10) })
}

func parseSize(s string, least int64) (int64, error) {
	suffix := strings.TrimLeft(s, "0123456789")
	unit, isUnit := units[strings.ToLower(suffix)]
	n, err := strconv.ParseInt(strings.TrimSuffix(s, suffix), 10, 64)
	switch {
	case !isUnit || err != nil:
		return 0, errors.New("argument must be a memory value")
	case n > math.MaxInt64/unit || n*unit < least:
		return 0, between(least, math.MaxInt64)
	}
	return n * unit, nil
}

var hostnames = regexp.MustCompile(`^[A-Za-z0-9.-]{0,255}$`)

func hostname(at func(*Config) *string) value {
	return field(at, func(s string) (string, error) {
		if !hostnames.MatchString(s) {
			return "", errors.New("argument must be a host name: letters, digits, hyphens and dots")
		}
		return s, nil
	}, same)
}

// hostsInRecords are the names that gossip carries. Containers' names often have underscores.
var hostsInRecords = regexp.MustCompile(`^[A-Za-z0-9._-]{0,255}$`)

// host is an IP address or a host name.
func host(at func(*Config) *string) value {
	return field(at, func(s string) (string, error) {
		if _, err := netip.ParseAddr(s); err != nil && !hostsInRecords.MatchString(s) {
			return "", errors.New("argument must be an IP address or a host name")
		}
		return s, nil
	}, same)
}

func tlsProtocols(at func(*Config) *string) value {
	v := field(at, func(s string) (string, error) {
		for name := range strings.FieldsSeq(strings.ToLower(s)) {
			if name != "tlsv1.2" && name != "tlsv1.3" {
				return "", errors.New("argument(s) must be TLSv1.2 or TLSv1.3")
			}
		}
		return s, nil
	}, same)
	v.list = true
	return v
}

func addresses(at func(*Config) *[]string) value { return wordList("an address", at) }

// wordList takes one word or more, each of which names what.
func wordList(what string, at func(*Config) *[]string) value {
	v := field(at, func(s string) ([]string, error) {
		list := strings.Fields(s)
		if len(list) == 0 {
			return nil, errors.New("argument must name " + what)
		}
		return list, nil
	}, func(list []string) string { return strings.Join(list, " ") })
	v.list = true
	return v
}

func seeds(at func(*Config) *[]string) value {
	v := field(at, func(s string) ([]string, error) {
		list := strings.Fields(strings.ReplaceAll(s, ",", " "))
		for _, seed := range list {
			if !validSeed(seed) {
				return nil, fmt.Errorf("%q must be host or host:port", seed)
			}
		}
		return list, nil
	}, func(list []string) string { return strings.Join(list, ",") })
	v.list = true
	return v
}

func validSeed(seed string) bool {
	if _, err := netip.ParseAddr(seed); err == nil || !strings.Contains(seed, ":") {
		return true
	}
	host, port, err := net.SplitHostPort(seed)
	if err != nil || host == "" {
		return false
	}
	_, err = parseInteger(port, 1, math.MaxUint16)
	return err == nil
}

// fixed is a setting that takes only one value, for the given reason.
func fixed(only, reason string) value {
	return value{
		set: func(_ *Config, text string) error {
			if !strings.EqualFold(text, only) {
				return errors.New(reason)
			}
			return nil
		},
		get:  func(*Config) string { return only },
		list: true,
	}
}

// constant is a count that may be set to anything and always reads the same.
func constant(reads string) value {
	return value{
		set: func(_ *Config, text string) error {
			_, err := parseInteger(text, 1, math.MaxInt32)
			return err
		},
		get: func(*Config) string { return reads },
	}
}

// eventLetters keeps a set of letters in the order in which Redis shows it.
func eventLetters(at func(*Config) *string) value {
	const usual, all = "g$lshzxetda", "g$lshzxetdanocKEmSTIV"
	return field(at, func(s string) (string, error) {
		if strings.Trim(s, "A"+all) != "" {
			return "", errors.New("Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.") //nolint:staticcheck // Redis's text
		}
		ordered := strings.Map(func(letter rune) rune {
			if strings.ContainsRune(s, letter) {
				return letter
			}
			return -1
		}, all)
		if strings.Contains(s, "A") || strings.HasPrefix(ordered, usual) {
			return "A" + strings.TrimLeft(ordered, usual), nil
		}
		return ordered, nil
	}, same)
}
