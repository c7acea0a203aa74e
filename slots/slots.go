// Package slots maps keys to Redis Cluster's 16384 slots and records which
// shard owns each. It does no I/O.
//
// Invariants:
//   - A slot has at most one owner in a Table, and its epoch never decreases.
//   - Table.Merge is commutative and idempotent, so claims may arrive late,
//     twice or out of order.
package slots

// Count is the number of slots. A slot is an int in [0, Count).
const Count = 16384

// Of returns the slot of a key: the CRC16 of its hash tag, or of the whole key
// if it has none.
func Of[K ~string | ~[]byte](key K) int {
	key = Tag(key)
	var crc uint16
	for len(key) >= 8 {
		crc = crcTable[7][key[0]^byte(crc>>8)] ^ crcTable[6][key[1]^byte(crc)] ^
			(crcTable[5][key[2]] ^ crcTable[4][key[3]] ^ crcTable[3][key[4]] ^ crcTable[2][key[5]] ^ crcTable[1][key[6]] ^ crcTable[0][key[7]])
		key = key[8:]
	}
	if len(key) >= 4 {
		crc = crcTable[3][key[0]^byte(crc>>8)] ^ crcTable[2][key[1]^byte(crc)] ^
			crcTable[1][key[2]] ^ crcTable[0][key[3]]
		key = key[4:]
	}
	for i := range len(key) {
		crc = crc<<8 ^ crcTable[0][byte(crc>>8)^key[i]]
	}
	return int(crc % Count)
}

// Tag returns the part of a key that decides its slot: what stands between the
// first '{' and the next '}' if that is not empty, else the whole key.
func Tag[K ~string | ~[]byte](key K) K {
	for open := range len(key) {
		if key[open] != '{' {
			continue
		}
		for end := open + 1; end < len(key); end++ {
			if key[end] != '}' {
				continue
			}
			if end == open+1 {
				return key
			}
			return key[open+1 : end]
		}
		break
	}
	return key
}

// crcTable[n][b] is the CRC16/XMODEM of byte b followed by n zero bytes, which
// lets Of take eight bytes a step.
var crcTable = func() (table [8][256]uint16) {
	const polynomial = 0x1021
	for b := range 256 {
		crc := uint16(b) << 8
		for n := range table {
			for range 8 {
				crc = crc<<1 ^ (crc>>15)*polynomial
			}
			table[n][b] = crc
		}
	}
	return table
}()
