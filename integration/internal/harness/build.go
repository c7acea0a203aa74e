package harness

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"github.com/gofrs/flock"
)

// Race makes the servers have the race detector, as they do if this program has it. Set it before any is built.
var Race = raced

var root = sync.OnceValues(func() (string, error) {
	out, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}").Output()
	if err != nil {
		return "", fmt.Errorf("finding the repository: %w", err)
	}
	dir := strings.TrimSpace(string(out))
	// go test reuses a result until a file that the test looked at changes, and the
	// server is not among a test's imports. So look at its sources.
	return dir, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.IsDir() && path != dir && strings.HasPrefix(entry.Name(), ".") {
			return filepath.SkipDir
		}
		return err
	})
})

// Root returns the top folder of the repository.
func Root(t T) string {
	t.Helper()
	dir, err := root()
	Must(t, err)
	return dir
}

var binary = sync.OnceValues(func() (string, error) {
	dir, err := root()
	if err != nil {
		return "", err
	}
	// A lasting place lets go build skip the link when nothing has changed.
	path := filepath.Join(dir, ".build", "shoal")
	if Race {
		path += "-race"
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", err
	}
	lock := flock.New(path + ".lock")
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer lock.Close()
	return path, build(dir, path)
})

// Binary returns the path of the shoal binary, which it builds on first use.
func Binary(t T) string {
	t.Helper()
	path, err := binary()
	Must(t, err)
	return path
}

func build(root, output string, flags ...string) error {
	args := append([]string{"build", "-buildvcs=false", "-o", output}, flags...)
	if Race {
		args = append(args, "-race")
	}
	cmd := exec.Command("go", append(args, "./cmd/shoal")...)
	cmd.Dir = root
	if out, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("building shoal: %w\n%s", err, out)
	}
	return nil
}

// Patch changes one source file, named from the top of the repository. Old must occur
// in it exactly once. With no Old, New is the text of an added file.
type Patch struct {
	File, Old, New string
}

// Apply returns the file's patched text.
func (p Patch) Apply(root string) (string, error) {
	if p.Old == "" {
		return p.New, nil
	}
	source, err := os.ReadFile(filepath.Join(root, p.File))
	if err != nil {
		return "", err
	}
	if n := strings.Count(string(source), p.Old); n != 1 {
		return "", fmt.Errorf("the patch is out of date: %s holds %q %d times, not once", p.File, p.Old, n)
	}
	return strings.Replace(string(source), p.Old, p.New, 1), nil
}

// PatchedBinary builds shoal with a patch, leaving the sources as they are.
func PatchedBinary(t T, patch Patch) string {
	t.Helper()
	root, dir := Root(t), t.TempDir()
	text, err := patch.Apply(root)
	Must(t, err)
	patched := filepath.Join(dir, "patched.go")
	Must(t, os.WriteFile(patched, []byte(text), 0o644))

	overlay, err := json.Marshal(struct{ Replace map[string]string }{
		map[string]string{filepath.Join(root, patch.File): patched},
	})
	Must(t, err)
	overlayFile := filepath.Join(dir, "overlay.json")
	Must(t, os.WriteFile(overlayFile, overlay, 0o644))

	path := filepath.Join(dir, "shoal")
	Must(t, build(root, path, "-overlay", overlayFile))
	return path
}
