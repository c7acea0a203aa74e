// Package crc has Redis's CRC-64, with the Jones polynomial.
package crc

import (
	"encoding/binary"
	"hash/crc64"
)

// tables[n] is the effect of a byte that has n more after it. For any polynomial but its own two,
// hash/crc64 takes short input a byte at a time, and builds such tables anew for each long one.
var tables = func() (t [8]crc64.Table) {
	t[0] = *crc64.MakeTable(0x95ac9329ac4bc9b5)
	for n := 1; n < len(t); n++ {
		for b, sum := range t[n-1] {
			t[n][b] = t[0][byte(sum)] ^ sum>>8
		}
	}
	return t
}()

// Update returns the checksum of some bytes, whose checksum is sum, followed by data. That of none is 0.
func Update(sum uint64, data []byte) uint64 {
	t := &tables
	for ; len(data) >= 8; data = data[8:] {
		x := sum ^ binary.LittleEndian.Uint64(data)
		sum = t[7][byte(x)] ^ t[6][byte(x>>8)] ^ t[5][byte(x>>16)] ^ t[4][byte(x>>24)] ^
			t[3][byte(x>>32)] ^ t[2][byte(x>>40)] ^ t[1][byte(x>>48)] ^ t[0][x>>56]
	}
	for _, b := range data {
		sum = t[0][byte(sum)^b] ^ sum>>8
	}
	return sum
}
