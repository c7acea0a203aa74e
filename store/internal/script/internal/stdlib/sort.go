package stdlib

import "github.com/shoal-cache/shoal/store/internal/script/internal/vm"

// sorter is Sedgewick's quicksort with a median of three. It is not stable, and scripts can see
// where it leaves elements that tie, so no other sort would give Redis's results.
//
// It goes through the table for each element, since the comparison may change the table.
type sorter struct {
	vm.Call
	t      *vm.Table
	before vm.Value // nil for <
}

func tableSort(c vm.Call) int {
	s := sorter{Call: c, t: c.TableArg(1)}
	if c.Given(2) {
		s.before = c.FunctionArg(2)
	}
	s.sort(1, c.Len(s.t))
	return 0
}

func (s *sorter) less(a, b vm.Value) bool {
	if !s.before.IsNil() {
		return s.Apply(s.before, a, b).IsTrue()
	}
	s.Work(2)
	return s.Less(a, b)
}

func (s *sorter) swap(i, j int) {
	a, b := s.t.At(i), s.t.At(j)
	s.CheckWritable(s.t)
	s.SetAt(s.t, i, b)
	s.SetAt(s.t, j, a)
}

// order swaps two elements if the later one belongs first, and reports whether it did.
func (s *sorter) order(earlier, later int) bool {
	misplaced := s.less(s.t.At(later), s.t.At(earlier))
	if misplaced {
		s.swap(earlier, later)
	}
	return misplaced
}

// sort recurses only into the shorter side, which bounds its depth by the logarithm.
func (s *sorter) sort(first, last int) {
	for first < last {
		count, middle := last-first+1, (first+last)/2
		s.order(first, last)
		if count > 2 && !s.order(first, middle) {
			s.order(middle, last)
		}
		if count <= 3 {
			return
		}
		if pivot := s.partition(first, middle, last); pivot-first < last-pivot {
			s.sort(first, pivot-1)
			first = pivot + 1
		} else {
			s.sort(pivot+1, last)
			last = pivot - 1
		}
	}
}

// partition splits a range around its middle element, and returns where that ends up. The
// first and the last element are on their proper sides already, and so stop the two scans.
func (s *sorter) partition(first, middle, last int) int {
	pivot := s.t.At(middle)
	s.Push(pivot)
	s.swap(middle, last-1)
	for up, down := first+1, last-2; ; up, down = up+1, down-1 {
		for ; s.less(s.t.At(up), pivot); up++ {
			s.checkScan(up <= last)
		}
		for ; s.less(pivot, s.t.At(down)); down-- {
			s.checkScan(down >= first)
		}
		if down < up {
			s.swap(last-1, up)
			s.Pop()
			return up
		}
		s.swap(up, down)
	}
}

func (s *sorter) checkScan(inRange bool) {
	if !inRange {
		s.Fail("invalid order function for sorting")
	}
}
