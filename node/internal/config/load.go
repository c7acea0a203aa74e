package config

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/shoal-cache/shoal/protocol"
)

// Load returns the defaults, overridden by the file if one is named, and then by
// directives, each of which holds a value as CONFIG SET takes it.
func Load(file string, directives map[string]string) (*Config, error) {
	l := loader{config: defaults()}
	if file != "" {
		if err := l.readFile(file); err != nil {
			return nil, err
		}
		l.config.File = l.done[0]
	}
	for _, name := range slices.Sorted(maps.Keys(directives)) {
		if err := l.apply(name, []string{directives[name]}); err != nil {
			return nil, err
		}
	}
	return l.config, l.config.finish()
}

// ParseArgs splits a command line of redis-server's form, [file] [--directive
// value ...], into the arguments of Load.
func ParseArgs(args []string) (file string, directives map[string]string, err error) {
	if len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		file, args = args[0], args[1:]
	}
	directives = map[string]string{}
	for len(args) > 0 {
		flag, isFlag := strings.CutPrefix(args[0], "--")
		if !isFlag {
			return "", nil, fmt.Errorf("unexpected argument %q: the file comes first, and directives begin with --", args[0])
		}
		var words []string
		if end := strings.IndexAny(flag, "= "); end >= 0 {
			flag, words = flag[:end], []string{flag[end+1:]}
		}
		for args = args[1:]; len(args) > 0 && !strings.HasPrefix(args[0], "--"); args = args[1:] {
			words = append(words, args[0])
		}
		name := strings.ToLower(flag)
		if d := lookup(name); d != nil {
			if err := d.checkCount(words); err != nil {
				return "", nil, err
			}
		}
		switch text, earlier := strings.Join(words, " "), directives[name]; {
		case text == `""`: // Compose files and unit files pass the quote marks through
			directives[name] = ""
		case earlier != "" && (name == "user" || name == "client-output-buffer-limit"):
			directives[name] = earlier + "\n" + text
		default:
			directives[name] = text
		}
	}
	return file, directives, nil
}

func defaults() *Config {
	c := new(Config)
	for _, d := range known {
		if err := d.value.set(c, d.Default); err != nil {
			panic(fmt.Sprintf("config: default of %s: %v", d.Name, err))
		}
	}
	return c
}

func lookup(name string) *Directive {
	if i := slices.IndexFunc(known, func(d Directive) bool { return d.Name == name }); i >= 0 {
		return &known[i]
	}
	return nil
}

func (d *Directive) checkCount(words []string) error {
	switch {
	case len(words) == 0:
		return fmt.Errorf("%s needs a value", d.Name)
	case len(words) > 1 && !d.value.list:
		return fmt.Errorf("%s takes one value, not %d", d.Name, len(words))
	}
	return nil
}

// finish derives and checks what depends on several directives.
func (c *Config) finish() (err error) {
	c.ClusterEnabled = c.ClusterEnabled || len(c.Join) > 0
	c.TLS.Cluster = c.TLS.Cluster || c.TLS.Replication
	c.Unsaved = c.Unsaved && !c.AppendOnly
	if c.ACLFile != "" && len(c.Users) > 0 {
		return errors.New("users come from aclfile or from user lines, not from both")
	}
	if err := errors.Join(
		readSecret("requirepass", &c.RequirePass, c.RequirePassFile), readSecret("masterauth", &c.MasterAuth, c.MasterAuthFile),
	); err != nil {
		return err
	}
	if c.ClusterEnabled && c.BusPort() > math.MaxUint16 {
		return fmt.Errorf("port %d leaves no room for the peer port %d above it: lower it, or set cluster-port", c.ClientPort(), BusPortOffset)
	}
	c.Dir, err = filepath.Abs(c.Dir)
	return err
}

// readSecret fills in a secret from its file, if it has one.
func readSecret(name string, secret *string, file string) error {
	if file == "" {
		return nil
	}
	if *secret != "" {
		return fmt.Errorf("%s and %[1]s-file are both set: choose one", name)
	}
	content, err := os.ReadFile(file)
	if err != nil {
		return fmt.Errorf("%s-file: %w", name, err)
	}
	*secret = strings.TrimRight(strings.TrimPrefix(string(content), "\ufeff"), "\r\n")
	if *secret == "" || strings.ContainsAny(*secret, "\r\n\x00") {
		return fmt.Errorf("%s-file: %s must hold one line of text", name, file)
	}
	return nil
}

// maxFiles bounds the files that includes may pull in, and so ends a cycle.
const maxFiles = 256

type loader struct {
	config *Config
	open   []string // the files being read, outermost first
	done   []string // every file begun
}

func (l *loader) readFile(name string) error {
	path, err := filepath.Abs(name)
	switch {
	case err != nil:
		return err
	case slices.Contains(l.open, path):
		return fmt.Errorf("%s includes itself", name)
	case len(l.done) == maxFiles:
		return fmt.Errorf("more than %d files are included", maxFiles)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	l.open, l.done = append(l.open, path), append(l.done, path)
	defer func() { l.open = l.open[:len(l.open)-1] }()
	return l.read(name, content)
}

func (l *loader) read(name string, content []byte) error {
	if bytes.IndexByte(content, 0) >= 0 {
		return fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", name)
	}
	for i, line := range SplitLines(content) {
		if err := l.readLine(strings.TrimSpace(line)); err != nil {
			return fmt.Errorf("%s:%d: %w", name, i+1, err)
		}
	}
	return nil
}

// SplitLines returns the lines of a text file, whatever ends them.
func SplitLines(content []byte) []string {
	text := strings.TrimPrefix(string(content), "\ufeff")
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
}

func (l *loader) readLine(line string) error {
	if line == "" || line[0] == '#' {
		return nil
	}
	split, ok := protocol.SplitLine(nil, []byte(line))
	if !ok {
		return errors.New("unbalanced quotes")
	}
	words := make([]string, len(split))
	for i, word := range split {
		words[i] = string(word)
	}
	if slices.ContainsFunc(words[min(2, len(words)):], func(word string) bool { return word == "#" }) {
		return errors.New("a comment must have a line of its own")
	}
	return l.apply(words[0], words[1:])
}

func (l *loader) apply(name string, words []string) error {
	name = strings.ToLower(name)
	text := strings.Join(words, " ")
	if name == "save" { // nearly every Redis file has it, so it earns a warning rather than a refusal
		l.config.Unsaved = text != ""
		return nil
	}
	if d := lookup(name); d != nil {
		if err := d.checkCount(words); err != nil {
			return err
		}
		if err := d.value.set(l.config, text); err != nil {
			return fmt.Errorf("%s %q: %w", name, text, err)
		}
		if d.inert {
			l.ignore(name)
		}
		l.config.MaxMemoryGiven = l.config.MaxMemoryGiven || name == "maxmemory"
		return nil
	}
	switch r, refused := refusalOf(name); {
	case name == "include":
		return l.include(text)
	case name == "user":
		l.config.Users = append(l.config.Users, strings.Split(text, "\n")...)
	case refused && !strings.EqualFold(text, r.harmless):
		return fmt.Errorf("%s is not supported: %s", name, r.reason)
	case refused:
	case !slices.Contains(meaningless, name):
		return fmt.Errorf("unknown directive %q%s", name, suggestion(name))
	default:
		l.ignore(name)
	}
	return nil
}

func (l *loader) ignore(name string) {
	if !slices.Contains(l.config.Ignored, name) {
		l.config.Ignored = append(l.config.Ignored, name)
	}
}

func (l *loader) include(pattern string) error {
	if !strings.ContainsAny(pattern, "*?[") {
		return l.readFile(pattern)
	}
	names, err := filepath.Glob(pattern)
	if err != nil {
		return fmt.Errorf("include %q: %w", pattern, err)
	}
	for _, name := range names {
		if err := l.readFile(name); err != nil {
			return err
		}
	}
	return nil
}

// suggestion offers the known directive nearest to a mistyped one.
func suggestion(typo string) string {
	const maxEdits, maxName = 3, 64
	if len(typo) > maxName {
		return ""
	}
	names := []string{"include", "user"}
	for _, d := range known {
		names = append(names, d.Name)
	}
	for _, r := range refusals {
		names = append(names, r.name)
	}
	distance := func(name string) int { return levenshtein.ComputeDistance(typo, name) }
	best := slices.MinFunc(append(names, meaningless...), func(a, b string) int { return distance(a) - distance(b) })
	if distance(best) > min(maxEdits, len(typo)/2) {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
