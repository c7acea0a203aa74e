package store_test

import (
	"math/rand/v2"
	"strings"
)

// shapes are commands in which each $word stands for a choice from fillers.
var shapes = strings.Split(`SET $k $v;SET $k $v $set GET;SET $k $v $set $ttl;GET $k;GETDEL $k;GETEX $k $ttl;GETSET $k $v;SETNX $k $v
SETEX $k $t $v;PSETEX $k $t000 $v;MSET $k $v $k $v;MSETNX $k $v $k $v;MSETEX $n $k $v $k $v $set $ttl;MGET $k $k;APPEND $k $v
SETRANGE $k $n $v;GETRANGE $k $n $n;STRLEN $k;DIGEST $k;DELEX $k $set;INCR $k;DECR $k;INCRBY $k $v;DECRBY $k $v;INCRBYFLOAT $k $v
INCREX $k $inc $inc $inc;INCREX $k $inc $ttl;LCS $k $k $lcs $lcs;DEL $k $k;UNLINK $k;EXISTS $k $k;TOUCH $k;TYPE $k;RENAME $k $k;RENAMENX $k $k
COPY $k $k;COPY $k $k REPLACE;EXPIRE $k $t $if;PEXPIREAT $k $at $if $if;PERSIST $k;TTL $k;DBSIZE
HSET $k $f $v;HSET $k $f $v $f $v $f $v;HMSET $k $f $v $f;HSETNX $k $f $v;HGET $k $f;HMGET $k $f $f;HDEL $k $f $f;HLEN $k;HEXISTS $k $f
HSTRLEN $k $f;HINCRBY $k $f $v;HINCRBYFLOAT $k $f $v;HEXPIRE $k $t $if FIELDS 2 $f $f;HPEXPIREAT $k $at $if FIELDS $n $f $f
HPERSIST $k FIELDS 2 $f $f;HTTL $k FIELDS 2 $f $f;HGETDEL $k FIELDS 2 $f $f;HGETEX $k $ttl FIELDS 2 $f $f;HSETEX $k $fx $ttl FIELDS 2 $f $v $f $v`, "\n")

var fillers = map[string][]string{
	"$k":    {"{a}1", "{a}2", "{a}3", "{b}1", "c"},
	"$f":    {"x", "y", "z", `""`, strings.Repeat("f", 70)},
	"$v":    {"1", "-7", "0.1", "3e2", "abcab", "bca", `""`, "9223372036854775807", "-9223372036854775808", "inf", "0x10", strings.Repeat("v", 200)},
	"$n":    {"0", "1", "2", "2", "2", "-1", "-3", "40", "x"},
	"$t":    {"1000", "2000", "3000", "0", "-1", "x", "9223372036854775807"},
	"$t000": {"1000000", "0"},
	"$at":   {"1", "3000000000000", "3000000000600"},
	"$if":   {"", "", "", "NX", "XX", "GT", "LT"},
	"$fx":   {"", "", "FNX", "FXX"},
	"$ttl":  {"", "EX $t", "EX $t", "PXAT $at", "PERSIST", "KEEPTTL"},
	"$set":  {"", "", "NX", "XX", "GET", "IFEQ $v", "IFNE $v", "IFDEQ 65CD25028F98F158", "IFDNE 65cd25028f98f158"},
	"$inc":  {"", "BYINT $v", "BYFLOAT $v", "SATURATE", "LBOUND $n", "UBOUND $n", "ENX"},
	"$lcs":  {"", "LEN", "IDX", "WITHMATCHLEN", "MINMATCHLEN $n"},
}

func pick[T any](random *rand.Rand, choices []T) T { return choices[random.IntN(len(choices))] }

func fill(random *rand.Rand, shape string) string {
	words := strings.Fields(shape)
	for i, word := range words {
		if choices := fillers[word]; choices != nil {
			words[i] = fill(random, pick(random, choices))
		}
	}
	return strings.Join(words, " ")
}

var allShapes = strings.Split(strings.Join(shapes, ";"), ";")

// randomCommand returns a string, generic or hash command, which may well be wrong.
func randomCommand(random *rand.Rand) string { return fill(random, pick(random, allShapes)) }
