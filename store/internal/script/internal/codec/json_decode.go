package codec

import "github.com/shoal-cache/shoal/store/internal/script/internal/vm"

// batch is how many values wait on the stack for their table. Most tables have fewer, and so are made once, at their full size.
const batch = 256

// jsonDecoder leaves each value on the stack, where it is counted while it grows.
type jsonDecoder struct {
	*JSONSettings
	vm.Call
	input string
	at    int
	start int // of the latest token, or of the fault in it
}

func (s *JSONSettings) decode(c vm.Call) int {
	if c.Top() != 1 {
		return c.BadArgument(1, "expected 1 argument")
	}
	d := jsonDecoder{JSONSettings: s, Call: c, input: c.StringArg(1)}
	if len(d.input) >= 2 && (d.input[0] == 0 || d.input[1] == 0) {
		return c.Fail("JSON parser does not support UTF-16 or UTF-32")
	}
	d.Scan(len(d.input))
	d.value(d.next(), 1)
	d.expect(d.next(), end, "the end")
	return 1
}

func (d *jsonDecoder) expect(found, want kind, name string) {
	if found != want {
		d.Fail("Expected %s but found %s at character %d", name, kindNames[found], d.start+1)
	}
}

// value pushes the value that begins with the given token. That of a scalar has been pushed already.
func (d *jsonDecoder) value(token kind, depth int) {
	d.Work(1)
	if token >= text {
		return
	}
	if token != objectBegin {
		d.expect(token, arrayBegin, "value")
	}
	if depth > min(d.decodeDepth, maxDepth) {
		d.Fail("Found too many nested data structures (%d) at character %d", depth, d.at)
	}
	d.Push(vm.Nil) // the table's place
	if token == arrayBegin {
		d.array(d.Top(), depth)
	} else {
		d.object(d.Top(), depth)
	}
}

// nextItem reads past the comma before an item, and returns its first token, unless the closer comes.
func (d *jsonDecoder) nextItem(closer kind, expected string) (token kind, more bool) {
	if token = d.next(); token == closer {
		return token, false
	}
	d.expect(token, comma, expected)
	return d.next(), true
}

func (d *jsonDecoder) array(place, depth int) {
	stored, token := 0, d.next()
	for more := token != arrayEnd; more; token, more = d.nextItem(arrayEnd, "comma or array end") {
		d.value(token, depth+1)
		if d.Top()-place >= batch/depth {
			stored = d.storeElements(place, stored)
		}
	}
	d.storeElements(place, stored)
	if d.markArrays == on {
		d.Arg(place).AsTable().SetMetatable(d.Pair(arrayMark, vm.True))
	}
}

// storeElements moves the values above an array's place into it, and returns its length.
func (d *jsonDecoder) storeElements(place, stored int) int {
	waiting := d.Top() - place
	if stored == 0 {
		d.Replace(place, d.NewList(waiting).Value())
	}
	t := d.Arg(place).AsTable()
	for i := 1; i <= waiting; i++ {
		d.SetAt(t, stored+i, d.Arg(place+i))
	}
	d.SetTop(place)
	return stored + waiting
}

func (d *jsonDecoder) object(place, depth int) {
	token := d.next()
	for more := token != objectEnd; more; token, more = d.nextItem(objectEnd, "comma or object end") {
		d.expect(token, text, "object key string")
		d.expect(d.next(), colon, "colon")
		d.value(d.next(), depth+1)
		if d.Top()-place >= batch/depth {
			d.storeFields(place)
		}
	}
	d.storeFields(place)
}

// storeFields moves the keys and values above an object's place into it.
func (d *jsonDecoder) storeFields(place int) {
	if !d.Given(place) {
		d.Replace(place, d.NewTable(0, (d.Top()-place)/2).Value())
	}
	t := d.Arg(place).AsTable()
	for key := place + 1; key < d.Top(); key += 2 {
		d.Set(t, d.Arg(key), d.Arg(key+1))
	}
	d.SetTop(place)
}
