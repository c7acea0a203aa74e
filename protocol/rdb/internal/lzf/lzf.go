// Package lzf undoes the compression of Redis's strings.
//
// The data is a series of runs. A run's first byte has a count in its top three bits. With a count of 0,
// the low five say how many bytes follow as they are. Otherwise they begin the distance back to bytes that are repeated.
package lzf

const (
	// Window is the greatest distance back.
	Window = 1 << 13
	// MaxRatio is the most by which data grows: a run of 3 bytes repeats up to 264.
	MaxRatio = 88

	lowBits    = 5
	longCount  = 7 // the next byte is added to it
	leastMatch = 2
)

// Expand appends to text what the whole runs in data stand for, and returns the part of a run that is left over.
// It fails if a run reaches back before the text, or makes it longer than limit.
func Expand(text, data []byte, limit int) (expanded, rest []byte, ok bool) {
	for len(data) > 0 {
		count, low := int(data[0]>>lowBits), int(data[0]%(1<<lowBits))
		size := 2
		switch count {
		case 0:
			size += low
		case longCount:
			size++
		}
		if size > len(data) {
			break
		}
		run := data[:size]
		data = data[size:]
		if count == 0 {
			text = append(text, run[1:]...)
		} else {
			if count == longCount {
				count += int(run[1])
			}
			from := len(text) - 1 - low<<8 - int(run[size-1])
			if from < 0 {
				return nil, nil, false
			}
			text = repeat(text, from, count+leastMatch)
		}
		if len(text) > limit {
			return nil, nil, false
		}
	}
	return text, data, true
}

// repeat appends the n bytes from an index on, which may include some that it has just appended.
func repeat(text []byte, from, n int) []byte {
	for n > 0 {
		step := min(n, len(text)-from)
		text, n = append(text, text[from:from+step]...), n-step
	}
	return text
}
