package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"syscall"

	"github.com/shoal-cache/shoal/integration/internal/harness"
)

// profilerSource joins the server's main package in a build for -profile. Each SIGUSR1
// starts or ends a profile, which appears under the process id when it is complete.
const profilerSource = `package main

import (
	"bytes"
	"fmt"
	"os"
	"os/signal"
	"runtime/pprof"
	"syscall"
)

func init() {
	toggle := make(chan os.Signal, 1)
	signal.Notify(toggle, syscall.SIGUSR1)
	path := fmt.Sprintf("%%s/%%d", %q, os.Getpid())
	go func() {
		for range toggle {
			var profile bytes.Buffer
			pprof.StartCPUProfile(&profile)
			<-toggle
			pprof.StopCPUProfile()
			os.WriteFile(path+".part", profile.Bytes(), 0o644)
			os.Rename(path+".part", path)
		}
	}()
}
`

// shoal returns the option that starts Shoal, able to take profiles if they are wanted.
func (b *bench) shoal() harness.Option {
	if b.profileDir == "" {
		return harness.UseBinary(harness.Binary(b))
	}
	if b.profiler == "" {
		harness.Must(b, os.MkdirAll(b.profileDir, 0o755))
		dir, err := filepath.Abs(b.profileDir)
		harness.Must(b, err)
		b.profiler = harness.PatchedBinary(b, harness.Patch{
			File: "cmd/shoal/profiler.go",
			New:  fmt.Sprintf(profilerSource, dir),
		})
		fmt.Println("Profiles of the last round go to", dir+". Taking them slows Shoal a little.")
	}
	return harness.UseBinary(b.profiler)
}

var notInFileName = regexp.MustCompile(`[^A-Za-z0-9]+`)

// profile starts a CPU profile on each node that can take one, and returns what ends them.
func (b *bench) profile(work string, nodes []*harness.Node) (stop func()) {
	if b.profiler == "" || nodes[0].IsRedis() {
		return func() {}
	}
	toggle := func() {
		for _, n := range nodes {
			harness.Must(b, syscall.Kill(n.PID(), syscall.SIGUSR1))
		}
	}
	toggle()
	return func() {
		toggle()
		for i, n := range nodes {
			name := fmt.Sprintf("%s-%s-%d-of-%d.prof", notInFileName.ReplaceAllString(work, "-"), n.Info("role"), i+1, len(nodes))
			harness.Wait(b, name, func() error {
				return os.Rename(fmt.Sprintf("%s/%d", b.profileDir, n.PID()), filepath.Join(b.profileDir, name))
			})
		}
	}
}
