package rdb

import "cmp"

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

// ForValkey returns a hash with deadlines on its fields in the form of Valkey 9, and any other payload as it is.
func ForValkey(payload []byte) ([]byte, error) {
	if len(payload) == 0 || form(payload[0]) != formHashTimed {
		return payload, nil
	}
	_, fields, err := ParsePayload(payload)
	if err != nil {
		return nil, err
	}
	shape, err := survey(Hash, fields)
	if err != nil {
		return nil, err
	}
	o := output{buf: []byte{byte(formValkeyTimed - valkeyOnly)}}
	o.length(shape.count)
	for e := range fields { // the survey has found them sound
		o.text(e.Name)
		o.text(e.Value)
		o.little(uint64(cmp.Or(e.Deadline, -1)))
	}
	return seal(o.buf, 0, valkey9), nil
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
