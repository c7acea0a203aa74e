package disk

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/shoal-cache/shoal/replication/internal/frame"
)

var (
	memberFormat = frame.Format{Name: "shoal-member", Version: 2}
	// In version 1 the HardState is the second frame. The first save converts such a file.
	firstRecordFormat = frame.Format{Name: memberFormat.Name, Version: 1}
)

const (
	pageSize    = 4096
	minTwinSize = 4 * pageSize
)

// twinFile is a member file: a page for the format, and then two equal areas, the
// twins, which each hold the HardState as one frame. It is overwritten in place, so
// a vote needs one sync, and neither free space nor a free descriptor.
//
// A save overwrites one twin and syncs it. Then it copies it to the other, without a
// sync, and the next save begins with that other. So a power cut spares a twin that
// has the last completed save, and so does damage to any one place.
type twinFile struct {
	fs   FS
	path string

	file     File // nil until the file exists in this version
	twinSize int
	number   uint64 // of the last save
	next     int    // the twin that may be overwritten: 0 or 1
}

// twin is what one of the two areas holds.
type twin struct {
	Number    uint64    `json:"number"`
	HardState HardState `json:"record"`
}

func (t *twinFile) open() (HardState, error) {
	data, err := t.fs.ReadFile(t.path)
	if err != nil {
		return HardState{}, err
	}
	if r := bytes.NewReader(data); firstRecordFormat.Expect(r) == nil {
		return frame.ReadJSON[HardState](r)
	}
	state, err := t.parse(data)
	if err != nil {
		return state, err
	}
	if t.file, err = t.fs.OpenFile(t.path, os.O_WRONLY); err != nil {
		return state, err
	}
	// A process that was killed may have left this in the page cache only.
	if err = errors.Join(t.file.Sync(), t.fs.SyncDir(filepath.Dir(t.path))); err != nil {
		t.close()
	}
	return state, err
}

func (t *twinFile) parse(data []byte) (state HardState, err error) {
	if err := memberFormat.Expect(bytes.NewReader(data)); err != nil {
		return state, err
	}
	t.twinSize = (len(data) - pageSize) / 2
	if t.twinSize < minTwinSize || t.twinSize%pageSize != 0 {
		return state, fmt.Errorf("%w: the file was cut short", frame.ErrDamaged)
	}
	var misread [2]error
	for i := range 2 {
		var found twin
		found, misread[i] = frame.ReadJSON[twin](bytes.NewReader(data[t.offset(i):][:t.twinSize]))
		if misread[i] == nil && found.Number > t.number {
			state, t.number, t.next = found.HardState, found.Number, 1-i
		}
	}
	if misread[0] != nil && misread[1] != nil {
		return state, misread[0]
	}
	return state, nil
}

func (t *twinFile) offset(twin int) int64 { return int64(pageSize + twin*t.twinSize) }

func (t *twinFile) save(state HardState) error {
	var content bytes.Buffer
	t.number++
	if err := frame.WriteJSON(&content, twin{Number: t.number, HardState: state}); err != nil {
		return err
	}
	if t.file == nil || content.Len() > t.twinSize {
		return t.replace(content.Bytes())
	}
	if _, err := t.file.WriteAt(content.Bytes(), t.offset(t.next)); err != nil {
		return err
	}
	if err := t.file.Sync(); err != nil {
		return err
	}
	t.next = 1 - t.next
	_, _ = t.file.WriteAt(content.Bytes(), t.offset(t.next)) // it is only a spare
	return nil
}

// replace writes a new file, in which the hard state has room to double.
func (t *twinFile) replace(content []byte) error {
	twinSize := max(minTwinSize, (2*len(content)/pageSize+1)*pageSize)
	var header bytes.Buffer
	if err := frame.WriteJSON(&header, memberFormat); err != nil {
		return err
	}
	data := make([]byte, pageSize+2*twinSize)
	copy(data, header.Bytes())
	copy(data[pageSize:], content)
	copy(data[pageSize+twinSize:], content)

	pending := t.path + ".new"
	file, err := t.fs.OpenFile(pending, os.O_WRONLY|os.O_CREATE|os.O_TRUNC)
	if err != nil {
		return err
	}
	if _, err = file.Write(data); err == nil {
		err = file.Sync()
	}
	if err == nil {
		t.close() // from here on, the name may belong to either file
		err = t.fs.Rename(pending, t.path)
	}
	if err == nil {
		err = t.fs.SyncDir(filepath.Dir(t.path))
	}
	if err != nil {
		_, _ = file.Close(), t.fs.RemoveAll(pending)
		return err
	}
	t.file, t.twinSize = file, twinSize
	return nil
}

func (t *twinFile) close() {
	if t.file != nil {
		_ = t.file.Close() // every save was synced
		t.file = nil
	}
}
