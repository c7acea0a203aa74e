package snapshot

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"

	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/protocol/rdb"
	"github.com/shoal-cache/shoal/slots"
	"github.com/shoal-cache/shoal/store"
)

const (
	// MaxStream is the longest that a stream may be in a file. Unlike other values, it is sent whole.
	MaxStream = protocol.DefaultMaxBulk - 64
	// maxNamed is how many unsupported keys are named.
	maxNamed = 100
)

// Summary is what some Files hold.
type Summary struct {
	Keys         int64
	LastDatabase int
	// Memory estimates what each slot will take in Shoal.
	Memory      [slots.Count]int64
	Libraries   []string // their sources
	Unsupported Unsupported
	Facts       []Facts // of each file
}

// Facts are what a file says of itself.
type Facts struct {
	Taken          int64 // in Unix milliseconds, rounded down to a second; or 0
	StreamDatabase int   // the one that is selected in the stream that follows it
	BaseOfAOF      bool
}

// Unsupported counts the keys of types that Shoal lacks, and names the first.
type Unsupported struct {
	Count int64
	named []string
}

// Add notes a key.
func (u *Unsupported) Add(database int, key []byte, typeName string) {
	if u.Count++; len(u.named) < maxNamed {
		u.named = append(u.named, fmt.Sprintf("  %.200q in database %d has the type %.40q", key, database, typeName))
	}
}

// String has a line for each key.
func (u Unsupported) String() string {
	text := strings.Join(u.named, "\n")
	if more := u.Count - int64(len(u.named)); more > 0 {
		text += fmt.Sprintf("\n  and %d more", more)
	}
	return text
}

// Check decodes all of the Files. It leaves out of the Summary the keys that have expired by a Unix millisecond.
func Check(ctx context.Context, files Files, now int64, progress *atomic.Int64) (*Summary, error) {
	s := &Summary{Facts: make([]Facts, len(files))}
	size := newValueSize()
	for i, f := range files {
		err := f.Each(ctx, progress, func(e *rdb.Entry, r *rdb.Reader) error {
			switch {
			case e.Kind == rdb.Aux:
				s.Facts[i].note(string(e.Name), e.Text)
			case e.Kind == rdb.Library:
				s.Libraries = append(s.Libraries, string(e.Text))
			case Expired(e.Deadline, now):
			case e.Type == rdb.Other:
				s.Unsupported.Add(e.Database, e.Name, e.TypeName)
			default:
				return s.addKey(e, r, size)
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return s, nil
}

// Expired reports whether there is a deadline, and it is not after now.
func Expired(deadline, now int64) bool { return deadline != 0 && deadline <= now }

func (f *Facts) note(name string, text []byte) {
	switch n, _ := protocol.ParseInt(text); name {
	case "ctime":
		f.Taken = n * 1000
	case "repl-stream-db":
		f.StreamDatabase = int(max(n, 0))
	case "aof-base":
		f.BaseOfAOF = n != 0
	}
}

func (s *Summary) addKey(e *rdb.Entry, r *rdb.Reader, size *valueSize) error {
	start := r.Offset()
	if err := size.measure(r); err != nil {
		return err
	}
	if e.Type == rdb.Stream && r.Offset()-start > MaxStream || e.Type == rdb.String && size.bytes > protocol.DefaultMaxBulk {
		return fmt.Errorf("the %v %.200q is over 512 MB long, which is the most that can be imported", e.Type, e.Name)
	}
	s.Keys++
	s.LastDatabase = max(s.LastDatabase, e.Database)
	s.Memory[store.SlotOf(e.Database, e.Name)] += size.inMemory(e)
	return nil
}

// valueSize measures a value.
type valueSize struct {
	elements, bytes, longest int64
	deadlines                int64
	err                      error

	onElement func(*rdb.Element, error) bool // add, made once: a loop's body would be allocated for each key
}

func newValueSize() *valueSize {
	v := new(valueSize)
	v.onElement = v.add
	return v
}

func (v *valueSize) measure(r *rdb.Reader) error {
	*v = valueSize{onElement: v.onElement}
	r.Elements()(v.onElement)
	return v.err
}

func (v *valueSize) add(e *rdb.Element, err error) (more bool) {
	if v.err = err; err != nil {
		return false
	}
	size := len(e.Name) + len(e.Value)
	for i, word := range e.Fields {
		// As a rule, the entries of a stream share the names of their fields.
		if isName := i%2 == 0; !isName || v.elements == 0 {
			size += len(word) + 1
		}
	}
	v.elements, v.bytes, v.longest = v.elements+1, v.bytes+int64(size), max(v.longest, int64(size))
	if e.Deadline != 0 {
		v.deadlines++
	}
	return true
}

// inMemory estimates what a key takes in Shoal. A test holds these figures to the store's.
func (v *valueSize) inMemory(e *rdb.Entry) int64 {
	const perKey, perDeadline = 28, 8
	var perElement, perValue int64
	switch large := v.bytes > 32<<10; {
	case e.Type == rdb.String:
	case e.Type == rdb.Stream:
		perElement, perValue = 8, 400
	case e.Type == rdb.List:
		perElement = 2
	case e.Type == rdb.SortedSet && (v.elements > 128 || v.longest > 64):
		perElement = 60
	case e.Type == rdb.SortedSet:
		perElement = 4
	case e.Type == rdb.Set && (v.elements > 128 || v.longest > 64):
		perElement = 28
	case e.Type == rdb.Hash && (v.elements > 512 || large):
		perElement = 35
	default:
		perElement = 2
	}
	size := perKey + int64(len(e.Name)) + perValue + v.bytes + v.elements*perElement + v.deadlines*perDeadline
	if e.Deadline != 0 {
		size += perDeadline
	}
	return size + size/50 // for rounding
}
