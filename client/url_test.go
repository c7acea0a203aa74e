package client_test

import (
	"crypto/tls"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/shoal-cache/shoal/client"
)

func TestParseURL(t *testing.T) {
	for text, want := range map[string]client.Options{
		"redis://cache":                    {Addrs: []string{"cache:6379"}},
		"REDIS://cache:7000/\r\n":          {Addrs: []string{"cache:7000"}},
		"rediss://:p%2Fw@[::1]:7000/3":     {Addrs: []string{"[::1]:7000"}, Password: "p/w", Database: 3, TLS: new(tls.Config)},
		"redis://me:p@w:x+y@a?DB=2":        {Addrs: []string{"a:6379"}, Username: "me", Password: "p@w:x+y", Database: 2},
		"redis://[fe80::1%25lo]?addr=b:2&": {Addrs: []string{"[fe80::1%lo]:6379", "b:2"}},
		"redis://a:1?addr=b&addr=[::1]:3&name=shop&timeout=2s&read_from_replicas=true&disable_local_copies=1&local_copy_ttl=1m&local_copy_bytes=9&set_jitter=0.5": {
			Addrs: []string{"a:1", "b:6379", "[::1]:3"}, Name: "shop", Timeout: 2 * time.Second, ReadFromReplicas: true,
			DisableLocalCopies: true, LocalCopyTTL: time.Minute, LocalCopyBytes: 9, SetJitter: 0.5,
		},
	} {
		got, err := client.ParseURL(text)
		require.NoError(t, err, text)
		assert.Equal(t, want, got, text)
	}
}

func TestABadURLIsExplainedWithoutItsPassword(t *testing.T) {
	for text, want := range map[string]string{
		"":                                   "must begin with",
		"me:SECRET@cache:7000":               "must begin with",
		"http://me:SECRET@cache":             "must begin with",
		"redis://me:SECRET@":                 "the address must be",
		"redis://me:SECRET":                  "not of the form",
		"redis://me:SECRET@cache:99999":      "1 to 65535",
		"redis://me:SECRET@a:1,b:2":          "?addr=",
		"redis://me:SECRET%zz@cache":         "%25",
		"redis://me:SECRET/x@cache":          "%2F",
		"redis://me:12?name=SECRET@cache":    "%3F",
		"redis://me:12#SECRET@cache":         "%23",
		"redis://cache/SECRET":               "number of a database",
		"redis://cache/-1":                   "Database is negative",
		"redis://cache?password=SECRET":      "none of addr, db",
		"redis://cache?timeout=SECRET":       "timeout must be a duration",
		"redis://cache?timeout=5":            "such as 2s",
		"redis://cache?addr=me:SECRET%40b":   "addr must be",
		"redis://cache?addr=a:1,b:2":         "addr must be",
		"redis://cache?name=a;SECRET":        "not of the form",
		"redis://:SECRET@cache?set_jitter=1": "SetJitter",
	} {
		_, err := client.ParseURL(text)
		require.ErrorContains(t, err, want, text)
		assert.NotContains(t, err.Error(), "SECRET")
	}
	_, err := client.New(client.Options{Addrs: []string{"redis://me:SECRET@cache:7000"}})
	require.ErrorContains(t, err, "ParseURL")
	assert.NotContains(t, err.Error(), "SECRET")
}

// A password that is pasted into a URL unescaped is read right, or refused unseen. It never becomes an address.
func FuzzParseURL(f *testing.F) {
	for _, password := range []string{"", "a/b", "1?x", "@", "%41", "[", " ", "\x00"} {
		f.Add(password)
	}
	f.Fuzz(func(t *testing.T, password string) {
		escaped, err := client.ParseURL("redis://" + url.UserPassword("me", password).String() + "@cache")
		require.NoError(t, err)
		assert.Equal(t, password, escaped.Password)

		options, err := client.ParseURL("redis://me:" + password + "SECRET@cache")
		if err != nil {
			assert.NotContains(t, err.Error(), "SECRET")
			return
		}
		assert.Equal(t, []string{"cache:6379"}, options.Addrs)
		if !strings.Contains(password, "%") {
			assert.Equal(t, password+"SECRET", options.Password)
		}
	})
}
