package client

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

const defaultPort = "6379"

// ParseURL returns the options that a URL gives:
//
//	redis://user:password@host:7000/1?addr=other:7000&timeout=2s
//
// Only the scheme and the host are required. The scheme "rediss" turns on TLS, and the path is the
// database. The parameters are addr, once for each further node, db, name, timeout, read_from_replicas,
// disable_local_copies, local_copy_ttl, local_copy_bytes and set_jitter. An error never quotes the URL.
func ParseURL(text string) (Options, error) {
	options, err := parseURL(strings.TrimSpace(text))
	if err != nil {
		return Options{}, fmt.Errorf("shoal: bad URL: %w", err)
	}
	if err := options.check(); err != nil {
		return Options{}, err
	}
	return options, nil
}

// parseURL quotes nothing, not even the errors of others. An unescaped "/", "?" or "#" in
// a password ends the host early, and so any part of a URL may be a part of its password.
func parseURL(text string) (o Options, err error) {
	scheme, rest, _ := strings.Cut(text, "://")
	switch strings.ToLower(scheme) {
	case "redis":
	case "rediss":
		o.TLS = new(tls.Config)
	default:
		return o, errors.New("it must begin with redis:// or rediss://")
	}
	if end := strings.IndexAny(rest, "/?#"); end >= 0 && strings.ContainsAny(rest[end:], "@#") {
		return o, errors.New(`it has "#", or "@" after the host; in a password, write / ? # @ as %2F %3F %23 %40`)
	}
	u, err := url.Parse(text)
	if err != nil || strings.Contains(u.Host, ",") {
		return o, errors.New("it is not of the form redis://user:password@host:port; in a password, write % as %25, and give further nodes as ?addr=host:port")
	}
	if err := o.addAddr(u.Host); err != nil {
		return o, fmt.Errorf("the address %w", err)
	}
	o.Username = u.User.Username()
	o.Password, _ = u.User.Password()
	if path := strings.Trim(u.Path, "/"); path != "" {
		if o.Database, err = strconv.Atoi(path); err != nil {
			return o, errors.New("the path must be the number of a database")
		}
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return o, errors.New("the parameters are not of the form ?name=value&name=value")
	}
	return o, o.setParameters(query)
}

func (o *Options) setParameters(query url.Values) error {
	const number, duration, boolean = "a number", "a duration such as 2s", "true or false"
	setters := map[string]func(string) error{
		"addr":                 o.addAddr,
		"name":                 func(text string) error { o.Name = text; return nil },
		"db":                   setter(&o.Database, strconv.Atoi, number),
		"timeout":              setter(&o.Timeout, time.ParseDuration, duration),
		"read_from_replicas":   setter(&o.ReadFromReplicas, strconv.ParseBool, boolean),
		"disable_local_copies": setter(&o.DisableLocalCopies, strconv.ParseBool, boolean),
		"local_copy_ttl":       setter(&o.LocalCopyTTL, time.ParseDuration, duration),
		"local_copy_bytes":     setter(&o.LocalCopyBytes, func(text string) (int64, error) { return strconv.ParseInt(text, 10, 64) }, number),
		"set_jitter":           setter(&o.SetJitter, func(text string) (float64, error) { return strconv.ParseFloat(text, 64) }, number),
	}
	for _, given := range slices.Sorted(maps.Keys(query)) {
		name := strings.ToLower(given)
		set := setters[name]
		if set == nil {
			return fmt.Errorf("a parameter is none of %s", strings.Join(slices.Sorted(maps.Keys(setters)), ", "))
		}
		for _, value := range query[given] {
			if err := set(value); err != nil {
				return fmt.Errorf("%s %w", name, err)
			}
		}
	}
	return nil
}

func setter[T any](field *T, parse func(string) (T, error), wanted string) func(string) error {
	return func(text string) (err error) {
		if *field, err = parse(text); err != nil {
			return errors.New("must be " + wanted)
		}
		return nil
	}
}

func (o *Options) addAddr(hostPort string) error {
	u, err := url.Parse("redis://" + strings.ReplaceAll(hostPort, "%", "%25")) // "%" comes before an IPv6 zone
	if err != nil || u.Host != hostPort || u.Hostname() == "" {
		return errors.New("must be host or host:port")
	}
	port := cmp.Or(u.Port(), defaultPort)
	if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 {
		return errors.New("must have a port from 1 to 65535")
	}
	if strings.Contains(u.Hostname(), ":") && !strings.HasPrefix(hostPort, "[") {
		return errors.New("must be one host:port, with an IPv6 host in brackets")
	}
	o.Addrs = append(o.Addrs, net.JoinHostPort(u.Hostname(), port))
	return nil
}
