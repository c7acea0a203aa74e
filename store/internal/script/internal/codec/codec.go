// Package codec holds the libraries with which Redis's scripts read and write data:
// cjson, cmsgpack, struct and bit.
package codec

import "github.com/shoal-cache/shoal/store/internal/script/internal/vm"

// Open gives a VM the libraries, and returns the settings that its cjson uses and changes.
func Open(m *vm.VM) *JSONSettings {
	settings := DefaultJSON
	for name, library := range map[string]*vm.Table{
		"cjson": settings.library(m),
		"cmsgpack": m.Library(map[string]vm.Func{
			"pack": packMessage, "unpack": unpackAll, "unpack_one": unpackOne, "unpack_limit": unpackLimit,
		}),
		"struct": m.Library(map[string]vm.Func{"pack": packStruct, "unpack": unpackStruct, "size": structSize}),
		"bit":    m.Library(bitFuncs),
	} {
		m.Define(m.Globals(), name, library.Freeze().Value())
	}
	return &settings
}

// listShape returns the number of a table's keys, and the greatest if all are positive whole numbers.
func listShape(c vm.Call, t *vm.Table) (count, greatest int, isList bool) {
	c.Work(t.Extent())
	isList = true
	for key := range t.All() {
		count++
		if i, ok := wholeNumber(key); ok && i >= 1 {
			greatest = max(greatest, int(i))
		} else {
			isList = false
		}
	}
	return count, greatest, isList
}
