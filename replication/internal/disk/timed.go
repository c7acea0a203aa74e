package disk

import "time"

// Timed is an FS that tells how long each sync has taken.
type Timed struct {
	FS
	OnSync func(time.Duration)
}

// OpenFile implements FS.
func (t Timed) OpenFile(path string, flag int) (File, error) {
	file, err := t.FS.OpenFile(path, flag)
	if err != nil {
		return nil, err
	}
	return timedFile{file, t}, nil
}

// SyncDir implements FS.
func (t Timed) SyncDir(path string) error {
	defer t.report(time.Now())
	return t.FS.SyncDir(path)
}

func (t Timed) report(began time.Time) { t.OnSync(time.Since(began)) }

type timedFile struct {
	File
	fs Timed
}

func (f timedFile) Sync() error {
	defer f.fs.report(time.Now())
	return f.File.Sync()
}
