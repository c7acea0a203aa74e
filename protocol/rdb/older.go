package rdb

// ForRedis returns a payload without the statistics of a stream that a release of Redis does not keep, and would refuse it for:
// before 7.2 when consumers were last active, and before 7.0 also the counts of entries added and read, and the greatest
// id deleted. It returns any other payload as it is, be that one which the release cannot hold.
func ForRedis(payload []byte, major, minor int) ([]byte, error) {
	if major > 7 || major == 7 && minor >= 2 {
		return payload, nil
	}
	t, value, err := ParsePayload(payload)
	if err != nil || t != Stream {
		return payload, err
	}
	return AppendPayload(nil, Stream, withoutStatistics(value, major < 7))
}

// withoutStatistics puts in their place what a reader fills in for an old form.
func withoutStatistics(stream Elements, withoutCounts bool) Elements {
	return func(yield func(*Element, error) bool) {
		var seen extent
		var e Element
		for original, err := range stream {
			if err != nil {
				yield(nil, err)
				return
			}
			switch e = *original; {
			case e.Part == StreamEntry:
				seen.add(e.ID)
			case e.Part == StreamInfo && withoutCounts:
				seen.last, e.Count, e.MaxDeleted = e.ID, seen.entries, ID{}
			case e.Part == Group && withoutCounts:
				e.Count = seen.entriesRead(e.ID)
			case e.Part == Consumer:
				e.Active = e.Time
			}
			if !yield(&e, nil) {
				return
			}
		}
	}
}
