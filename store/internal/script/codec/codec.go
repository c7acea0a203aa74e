// Package codec holds the libraries with which Redis's scripts read and write data:
// cjson, cmsgpack, struct and bit.
package codec

import "github.com/shoal-cache/shoal/store/internal/script/vm"

// Open gives a VM the libraries.
func Open(m *vm.VM) {
	m.SetGlobal("cjson", m.Freeze(openJSON(m)))
	m.SetGlobal("cmsgpack", m.Freeze(m.Library(map[string]vm.Func{
		"pack": packMessage, "unpack": unpackAll, "unpack_one": unpackOne, "unpack_limit": unpackLimit,
	})))
	m.SetGlobal("struct", m.Freeze(m.Library(map[string]vm.Func{"pack": packStruct, "unpack": unpackStruct, "size": structSize})))
	m.SetGlobal("bit", m.Freeze(m.Library(bitFuncs)))
}

// listShape returns the number of a table's keys, and the greatest if all are positive whole numbers.
func listShape(c vm.Call, t *vm.Table) (count, greatest int, isList bool) {
	c.Work(vm.Extent(t))
	isList = true
	for key := range vm.All(t) {
		count++
		if i, ok := wholeNumber(key); ok && i >= 1 {
			greatest = max(greatest, int(i))
		} else {
			isList = false
		}
	}
	return count, greatest, isList
}
