package payload

import "github.com/shoal-cache/shoal/store/internal/wire"

// expand undoes LZF, whose data is a series of runs. A run's first byte has a count in its top three
// bits. With a count of 0, the low five say how many bytes follow as they are. Otherwise they begin
// the distance back to bytes that are repeated.
func expand(data []byte, length int) (string, error) {
	const (
		lowBits    = 5
		longCount  = 7 // the next byte is added to it
		leastMatch = 2
	)
	text := make([]byte, 0, length)
	r := wire.Reader{Rest: data}
	for r.More() && len(text) < length {
		head := int(r.Byte())
		count, low := head>>lowBits, head%(1<<lowBits)
		if count == 0 {
			text = append(text, r.Take(uint64(low)+1)...)
			continue
		}
		if count == longCount {
			count += int(r.Byte())
		}
		distance := 1 + low<<8 + int(r.Byte())
		if distance > len(text) {
			return "", ErrDamaged
		}
		for range count + leastMatch { // a byte at a time, since a run may repeat its own start
			text = append(text, text[len(text)-distance])
		}
	}
	if r.Err != nil || r.More() || len(text) != length {
		return "", ErrDamaged
	}
	return string(text), nil
}
