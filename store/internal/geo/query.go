package geo

import (
	"github.com/shoal-cache/shoal/protocol"
	"github.com/shoal-cache/shoal/store/internal/core"
	"github.com/shoal-cache/shoal/store/internal/zset"
)

// A form says which arguments a search takes.
type form uint8

const (
	aroundPoint  form = 1 << iota // a point and a radius come first
	aroundMember                  // a member and a radius come first
	byOptions                     // options give the area
	mayStore                      // an option may name a destination
	mustStore                     // the destination comes before the source
)

// A query is a search with its arguments read.
type query struct {
	form   form
	places zset.Set
	area   area
	unit   float64 // in metres

	fromMember, fromPoint, sized  bool // what has been given
	withDist, withHash, withCoord bool

	order    int // 1 for the nearest first, -1 for the farthest, 0 for any
	count    int // 0 is no limit
	takeAny  bool
	stores   bool
	storeKey []byte
	asDist   bool // store distances as the scores
}

// radiusKeys finds the keys of a command whose options start at an index.
func radiusKeys(options int) func([]int, [][]byte) []int {
	return func(dst []int, args [][]byte) []int {
		dst, storeKey := append(dst, 1), 0
		for i := options; i+1 < len(args); i++ {
			if isStore(args[i]) {
				i++
				storeKey = i
			}
		}
		if storeKey > 0 {
			dst = append(dst, storeKey)
		}
		return dst
	}
}

func isStore(word []byte) bool { return core.Is(word, "store") || core.Is(word, "storedist") }

func (q *query) parse(tx *core.Tx, args [][]byte) error {
	words := args[1:]
	if q.form&mustStore != 0 {
		q.stores, q.storeKey, words = true, words[0], words[1:]
	}
	it, err := tx.Open(words[0], core.SortedSet)
	if err != nil {
		return err
	}
	it.CountRead()
	q.places = zset.Of(it)
	switch words = words[1:]; {
	case q.form&aroundPoint != 0:
		if q.area.centre, err = parsePoint(words); err == nil {
			err = q.parseCircle(words[2:])
		}
		words = words[4:]
	case q.form&aroundMember != 0:
		if err = q.centreOn(words[0]); err == nil && q.places.Len() > 0 {
			err = q.parseCircle(words[1:])
		}
		words = words[3:]
	}
	for len(words) > 0 && err == nil {
		var used int
		used, err = q.parseOption(words[0], words[1:])
		words = words[1+used:]
	}
	if err != nil {
		return err
	}
	return q.check(args[0])
}

// parseOption returns how many of the values after a word belong to it.
func (q *query) parseOption(word []byte, values [][]byte) (used int, err error) {
	switch {
	case core.Is(word, "withdist"):
		q.withDist = true
	case core.Is(word, "withhash"):
		q.withHash = true
	case core.Is(word, "withcoord"):
		q.withCoord = true
	case core.Is(word, "any"):
		q.takeAny = true
	case core.Is(word, "asc"):
		q.order = 1
	case core.Is(word, "desc"):
		q.order = -1
	case core.Is(word, "count") && len(values) > 0:
		n, err := core.Int(values[0])
		if q.count = int(n); err == nil && n <= 0 {
			err = protocol.Error("ERR COUNT must be > 0")
		}
		return 1, err
	case q.form&mayStore != 0 && isStore(word) && len(values) > 0:
		q.stores, q.storeKey, q.asDist = true, values[0], core.Is(word, "storedist")
		return 1, nil
	case q.form&mustStore != 0 && core.Is(word, "storedist"):
		q.asDist = true
	case q.form&byOptions != 0:
		return q.parseArea(word, values)
	default:
		err = protocol.ErrSyntax
	}
	return 0, err
}

func (q *query) parseArea(word []byte, values [][]byte) (used int, err error) {
	switch {
	case core.Is(word, "frommember") && len(values) >= 1 && !q.fromPoint:
		q.fromMember = true
		return 1, q.centreOn(values[0])
	case core.Is(word, "fromlonlat") && len(values) >= 2 && !q.fromMember:
		q.fromPoint = true
		q.area.centre, err = parsePoint(values)
		return 2, err
	case core.Is(word, "byradius") && len(values) >= 2 && !q.area.box:
		return 2, q.parseCircle(values)
	case core.Is(word, "bybox") && len(values) >= 3 && (q.area.box || !q.sized):
		return 3, q.parseBox(values)
	}
	return 0, protocol.ErrSyntax
}

func (q *query) centreOn(member []byte) error {
	score, found := q.places.Score(member)
	if q.area.centre = pointOf(score); !found && q.places.Len() > 0 {
		return protocol.Error("ERR could not decode requested zset member")
	}
	return nil
}

func (q *query) parseCircle(words [][]byte) (err error) {
	radius, ok := protocol.ParseFloat(words[0])
	if !ok {
		return protocol.Error("ERR need numeric radius")
	}
	if radius < 0 {
		return protocol.Error("ERR radius cannot be negative")
	}
	q.unit, err = parseUnit(words[1])
	q.sized, q.area.wide, q.area.high = true, radius*q.unit, radius*q.unit
	return err
}

func (q *query) parseBox(words [][]byte) (err error) {
	width, widthOK := protocol.ParseFloat(words[0])
	height, heightOK := protocol.ParseFloat(words[1])
	switch {
	case !widthOK:
		return protocol.Error("ERR need numeric width")
	case !heightOK:
		return protocol.Error("ERR need numeric height")
	case width < 0 || height < 0:
		return protocol.Error("ERR height or width cannot be negative")
	}
	q.unit, err = parseUnit(words[2])
	q.sized, q.area.box, q.area.wide, q.area.high = true, true, width*q.unit/2, height*q.unit/2
	return err
}

// check refuses options that are missing or do not go together.
func (q *query) check(name []byte) error {
	switch {
	case q.stores && q.details() > 0:
		what := "STORE option in GEORADIUS"
		if q.form&mustStore != 0 {
			what = "GEOSEARCHSTORE"
		}
		return core.Errorf("%s is not compatible with WITHDIST, WITHHASH and WITHCOORD options", what)
	case q.form&byOptions != 0 && !q.fromMember && !q.fromPoint:
		return core.Errorf("exactly one of FROMMEMBER or FROMLONLAT can be specified for %s", name)
	case q.form&byOptions != 0 && !q.sized:
		return core.Errorf("exactly one of BYRADIUS and BYBOX can be specified for %s", name)
	case q.takeAny && q.count == 0:
		return protocol.Error("ERR the ANY argument requires COUNT argument")
	}
	return nil
}

// details returns how many things are shown beside each member.
func (q *query) details() (n int) {
	for _, shown := range [...]bool{q.withDist, q.withHash, q.withCoord} {
		if shown {
			n++
		}
	}
	return n
}
