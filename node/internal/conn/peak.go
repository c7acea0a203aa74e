package conn

import "time"

// peakSeconds is how far Redis looks back for the largest buffer of any client.
const peakSeconds = 8

// peak remembers the largest size of each of the latest seconds. Times count from any fixed start.
type peak [peakSeconds]struct{ second, size int64 }

func (p *peak) note(now time.Duration, size int64) {
	second := int64(now / time.Second)
	if at := &p[second%peakSeconds]; at.second != second || size > at.size {
		at.second, at.size = second, size
	}
}

func (p *peak) recent(now time.Duration) (size int64) {
	for _, at := range p {
		if int64(now/time.Second)-at.second < peakSeconds {
			size = max(size, at.size)
		}
	}
	return size
}
