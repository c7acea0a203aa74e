package harness

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/gofrs/flock"
)

// Releases lists the commits that users run, oldest first. Every later build must work beside them.
var Releases = []string{
	"84ee49e76c4464d4919571ed65d51f33bf2a78db",
}

// ReleaseBinary returns the path of a release's shoal binary, which it builds from git's history
// once and keeps. Without that history the test is skipped, or fails when CI is set.
func ReleaseBinary(t T, commit string) string {
	t.Helper()
	root := Root(t)
	path := filepath.Join(root, ".build", "shoal-"+commit)
	if Race {
		path += "-race"
	}
	Must(t, os.MkdirAll(filepath.Dir(path), 0o755))
	lock := flock.New(path + ".lock")
	Must(t, lock.Lock())
	defer lock.Close()
	if _, err := os.Stat(path); err == nil {
		return path
	}

	source := t.TempDir()
	archive := filepath.Join(source, "release.tar")
	if out, err := exec.Command(Tool(t, "git"), "-C", root, "archive", "-o", archive, commit).CombinedOutput(); err != nil {
		giveUp := t.Skipf
		if os.Getenv("CI") != "" {
			giveUp = t.Fatalf
		}
		giveUp("release %.7s is not in git's history; try git fetch --unshallow: %s", commit, out)
	}
	if out, err := exec.Command(Tool(t, "tar"), "-xf", archive, "-C", source).CombinedOutput(); err != nil {
		t.Fatalf("unpacking release %.7s: %v\n%s", commit, err, out)
	}
	// The rename keeps an interrupted build from passing for a whole one.
	Must(t, build(source, path+".partial"))
	Must(t, os.Rename(path+".partial", path))
	return path
}
