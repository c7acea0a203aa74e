package replay

import (
	"bytes"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestRewrite(t *testing.T) {
	const now = 1_000_000
	for sent, want := range map[string]string{
		"expire k 5":                  "PEXPIREAT k 1005000",
		"pexpire k 5":                 "PEXPIREAT k 1000005",
		"setex k 5 v":                 "SET k v PXAT 1005000",
		"psetex k 5 v":                "SET k v PXAT 1000005",
		"set k ex NX ex 5":            "set k ex PXAT 1005000",
		"set k v PX 5 XX":             "set k v PXAT 1000005",
		"set k v IFEQ px KEEPTTL GET": "set k v KEEPTTL",
		"msetex 1 ex 5 EX 5 PXAT 7":   "msetex 1 ex 5 PXAT 7",
		"restore k 5 payload REPLACE": "RESTORE k 1000005 payload REPLACE ABSTTL",
		"restore k 0 payload":         "",
		"restore k 5 payload absttl":  "",
		"xtrim k MAXLEN = 5 LIMIT 3":  "XTRIM k MAXLEN = 5",
	} {
		name, _, _ := strings.Cut(sent, " ")
		if want == "" {
			want = sent
		}
		assert.Equal(t, want, string(bytes.Join(rewrite(name, bytes.Fields([]byte(sent)), now), []byte(" "))))
	}
}

func TestRewriteXAdd(t *testing.T) {
	for sent, want := range map[string]string{
		"xadd k MINID = 5 LIMIT 3 ACKED 7-1 f v": "XADD k MINID = 5 ACKED 7-1 f v",
		"xadd k IDMPAUTO p 7-1 limit 3":          "XADD k 7-1 limit 3",
		"xadd k IDMP p i * f v":                  "",
		"xadd k IDMP p limit MAXLEN 0 7-1 f v":   "XADD k 7-1 f v; XIDMPRECORD k p limit 7-1; XTRIM k MAXLEN 0",
	} {
		var got []string
		for _, args := range rewriteXAdd(bytes.Fields([]byte(sent))) {
			got = append(got, string(bytes.Join(args, []byte(" "))))
		}
		assert.Equal(t, want, strings.Join(got, "; "))
	}
}
