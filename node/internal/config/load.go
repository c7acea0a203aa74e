package config

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/agnivade/levenshtein"

	"github.com/shoal-cache/shoal/protocol"
)

// Load returns the defaults, overridden by the file if one is named, and then by
// directives, each of which holds a value as CONFIG SET takes it.
//
// Its error lists every fault. The Config then holds what was sound, for further checks.
func Load(file string, directives map[string]string) (*Config, error) {
	l := loader{config: defaults()}
	if file != "" {
		l.faults.Add("", l.readFile(file))
		l.config.File, _ = filepath.Abs(file) // readFile has reported a failure
	}
	l.override(directives)
	l.finish()
	return l.config, l.faults.Err()
}

func defaults() *Config {
	c := new(Config)
	for _, d := range known {
		if d.noDefault {
			continue
		}
		if err := d.value.set(c, d.Default); err != nil {
			panic(fmt.Sprintf("config: default of %s: %v", d.Name, err))
		}
	}
	return c
}

// names returns the names that a directive goes by.
func (d *Directive) names() []string {
	if d.Alias == "" {
		return []string{d.Name}
	}
	return []string{d.Name, d.Alias}
}

var byName = func() map[string]*Directive {
	index := map[string]*Directive{}
	for i := range known {
		for _, name := range known[i].names() {
			if _, refused := refusalOf(name); refused || index[name] != nil {
				panic("config: " + name + " is declared twice; see foreign.go")
			}
			index[name] = &known[i]
		}
	}
	return index
}()

// lookup returns the directive with a name in any letter case, or nil.
func lookup(name string) *Directive { return byName[strings.ToLower(name)] }

func (d *Directive) checkCount(words []string) error {
	switch {
	case len(words) == 0 && !d.noDefault:
		return fmt.Errorf("%s needs a value", d.Name)
	case len(words) > 1 && !d.value.list:
		return fmt.Errorf("%s takes one value, not %d", d.Name, len(words))
	}
	return nil
}

// assign gives a directive a value, and notes it if it has no effect.
func (c *Config) assign(d *Directive, text string) error {
	if err := d.value.set(c, text); err != nil {
		return err
	}
	if d.inert && !slices.Contains(c.Ignored, d.Name) {
		c.Ignored = append(slices.Clip(c.Ignored), d.Name)
	}
	return nil
}

// maxFiles bounds the files that includes may pull in, and so ends a cycle.
const maxFiles = 256

type loader struct {
	config *Config
	faults Faults
	open   []string // the files being read, outermost first
	begun  int      // files
}

// override applies the directives that come after the file.
func (l *loader) override(directives map[string]string) {
	for name, text := range directives {
		for _, s := range l.config.secrets() {
			if d := lookup(name); text != "" && (d == lookup(s.name) || d == lookup(s.name+"-file")) {
				*s.text, *s.file = "", "" // either form replaces both of the file's
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(directives)) {
		if !strings.EqualFold(name, "user") {
			l.faults.Add("", l.apply("", name, []string{directives[name]}))
			continue
		}
		for user := range strings.SplitSeq(directives[name], "\n") {
			l.addUser("--user", asciiFields(user))
		}
	}
}

// finish derives and checks what depends on several directives.
func (l *loader) finish() {
	c := l.config
	c.ClusterEnabled = c.ClusterEnabled || len(c.Join) > 0
	c.TLS.Cluster = c.TLS.Cluster || c.TLS.Replication
	c.Unsaved = c.Unsaved && !c.AppendOnly
	if c.ACLFile != "" && len(c.Users) > 0 {
		l.faults.Add(c.Users[0].Where, errors.New("users come from aclfile or from user lines, not from both"))
	}
	for _, s := range c.secrets() {
		l.faults.Add("", s.read())
	}
	if c.ClusterEnabled && c.BusPort() > math.MaxUint16 {
		l.faults.Add("", fmt.Errorf("port %d leaves no room for the peer port %d above it: lower it, or set cluster-port", c.ClientPort(), BusPortOffset))
	}
	var err error
	c.Dir, err = filepath.Abs(c.Dir)
	l.faults.Add("dir", err)
}

// readFile returns what is wrong with the file as a whole. Its bad lines go to faults.
func (l *loader) readFile(name string) error {
	path, err := filepath.Abs(name)
	switch {
	case err != nil:
		return err
	case slices.Contains(l.open, path):
		return fmt.Errorf("%s includes itself", name)
	case l.begun == maxFiles:
		return fmt.Errorf("more than %d files are included", maxFiles)
	}
	lines, err := readLines(name)
	if err != nil {
		return err
	}
	l.open, l.begun = append(l.open, path), l.begun+1
	defer func() { l.open = l.open[:len(l.open)-1] }()
	l.read(name, lines)
	return nil
}

func (l *loader) read(file string, lines []string) {
	for where, line := range statements(file, lines) {
		if l.faults.Full() {
			return
		}
		l.faults.Add(where, l.readLine(where, line))
	}
}

func (l *loader) readLine(where, line string) error {
	split, ok := protocol.SplitLine(nil, []byte(line))
	if !ok {
		return errors.New("unbalanced quotes")
	}
	words := make([]string, len(split))
	for i, word := range split {
		words[i] = string(word)
	}
	if slices.Contains(words[min(2, len(words)):], "#") {
		return errors.New("a comment must have a line of its own")
	}
	return l.apply(where, words[0], words[1:])
}

func (l *loader) apply(where, name string, words []string) error {
	name = strings.ToLower(name)
	text := strings.Join(words, " ")
	switch name {
	case "save": // nearly every Redis file has it, so it earns a warning rather than a refusal
		l.config.Unsaved = text != ""
		return nil
	case "include":
		return l.include(text)
	case "user":
		l.addUser(where, words)
		return nil
	}
	if r, refused := refusalOf(name); refused {
		return r.check(text)
	}
	d := lookup(name)
	if d == nil {
		return fmt.Errorf("unknown directive %.80q%s", nameOnly(name), suggestion(name))
	}
	err := l.assign(d, name, words)
	if err != nil && slices.Contains(onceIgnored, d.Name) {
		l.config.PassedOver = append(l.config.PassedOver, err)
		return nil
	}
	return err
}

// assign takes a directive under one of its names.
func (l *loader) assign(d *Directive, name string, words []string) error {
	if err := d.checkCount(words); err != nil {
		return err
	}
	text := strings.Join(words, " ")
	if err := l.config.assign(d, text); err != nil {
		return fmt.Errorf("%s %.80q: %w", name, text, err)
	}
	l.config.MaxMemoryGiven = l.config.MaxMemoryGiven || name == "maxmemory"
	return nil
}

// addUser takes a user's name and rules. Quotes may hold several rules, or a password with spaces.
func (l *loader) addUser(where string, quoted []string) {
	var words []string
	for _, text := range quoted {
		if strings.HasPrefix(text, ">") || strings.HasPrefix(text, "<") {
			words = append(words, text)
		} else {
			words = append(words, asciiFields(text)...)
		}
	}
	l.config.Users = append(l.config.Users, Line{where, append([]string{"user"}, words...)})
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

var afterName = regexp.MustCompile(`(?s)([a-z][^a-z0-9_.-]).+`)

// nameOnly cuts a word after what no name has, as in requirepass=TEXT, since a secret may follow.
func nameOnly(word string) string { return afterName.ReplaceAllString(word, "$1...") }

// suggestion offers the known directive nearest to a mistyped one.
func suggestion(typo string) string {
	const maxEdits, maxName = 3, 64
	if len(typo) > maxName {
		return ""
	}
	names := []string{"include", "user"}
	for _, d := range known {
		names = append(names, d.names()...)
	}
	for _, r := range refusals {
		names = append(names, r.name)
	}
	distance := func(name string) int { return levenshtein.ComputeDistance(typo, name) }
	best := slices.MinFunc(names, func(a, b string) int { return distance(a) - distance(b) })
	if distance(best) > min(maxEdits, len(typo)/2) {
		return ""
	}
	return fmt.Sprintf("; did you mean %q?", best)
}
