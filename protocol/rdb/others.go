package rdb

// This file steps over what Shoal lacks.

// moduleName reads the id of a module's type: 9 letters of 6 bits, and then a version of 10.
func (d *decoder) moduleName() string {
	const letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_"
	var name [9]byte
	id := d.length()
	for i := range name {
		name[i], id = letters[id>>58], id<<6
	}
	return string(name[:])
}

// typeName begins to read a value of the type Other.
func (d *decoder) typeName(f form) string {
	if f == formArray {
		return "array"
	}
	return d.moduleName()
}

// skipModuleData steps over what a module has saved, each piece of which says what it is.
func (d *decoder) skipModuleData() {
	const end, signed, unsigned, float, double, text = 0, 1, 2, 3, 4, 5
	for d.Err == nil {
		offset := d.Offset()
		switch kind := d.length(); kind {
		case end:
			return
		case signed, unsigned:
			d.length()
		case float:
			d.Skip(4)
		case double:
			d.Skip(8)
		case text:
			d.skipText()
		default:
			d.failAt(offset, ErrDamaged, "a module's data has a piece of the unknown kind %d", kind)
		}
	}
}

// skipKeyMetadata steps over what modules have attached to a key.
func (d *decoder) skipKeyMetadata() {
	d.repeat(func() {
		d.Skip(4) // names the class
		d.skipModuleData()
	})
}

func (d *decoder) skipArray() {
	const text, integer, float, shortText = 0, 1, 2, 3
	count := d.length()
	if hasInsertIndex := d.length() != 0; hasInsertIndex {
		d.length()
	}
	for ; count > 0 && d.Err == nil; count-- {
		d.length() // the element's index
		offset := d.Offset()
		switch kind := d.length(); kind {
		case text, shortText:
			d.skipText()
		case integer, float:
			d.Skip(8)
		default:
			d.failAt(offset, ErrDamaged, "an array has an element of the unknown kind %d", kind)
		}
	}
}
