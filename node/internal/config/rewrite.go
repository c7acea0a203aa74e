package config

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/renameio/v2"
)

const rewriteMark = "# Written by CONFIG REWRITE"

// Rewrite makes the node's file hold the settings in force, and these users in place
// of its own. It leaves alone the lines that are still true, and puts the others last,
// where no include can override them. A secret that came from elsewhere stays out,
// and so does what is set for the whole cluster.
func (l *Live) Rewrite(users []string) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	now := l.Current()
	if now.File == "" {
		return complaint("The server is running without a config file")
	}
	path, err := filepath.EvalSymlinks(now.File)
	if err != nil {
		return err
	}
	saved := loader{config: defaults()}
	saved.faults.Add("", saved.readFile(path))
	if err := saved.faults.Err(); err != nil {
		return err
	}
	lines, err := readLines(path)
	if err != nil {
		return err
	}
	if saved.config.Dir, err = filepath.Abs(saved.config.Dir); err != nil {
		return err
	}

	stale, fresh := l.differences(saved.config)
	for _, user := range users {
		fresh = append(fresh, "user "+quoteAll(user))
	}
	lines = slices.DeleteFunc(lines, func(line string) bool {
		words := strings.Fields(strings.ToLower(line))
		return len(words) > 0 && (words[0] == "user" || slices.Contains(stale, words[0]))
	})
	text := strings.TrimRight(strings.Join(lines, "\n"), "\n") + "\n"
	if len(fresh) > 0 && !slices.Contains(lines, rewriteMark) {
		text += "\n" + rewriteMark + "\n"
	}
	for _, line := range fresh {
		text += line + "\n"
	}
	return renameio.WriteFile(path, []byte(text), 0o600) // an existing file keeps its mode
}

// differences returns the directives that a file with the saved settings must lose,
// and the lines that it must gain.
func (l *Live) differences(saved *Config) (stale, fresh []string) {
	now := l.withoutClusterWide() // with maxclients as it was asked for: the next process may have more descriptors
	for i, s := range now.secrets() {
		switch was := saved.secrets()[i]; {
		case l.changed[lookup(s.name)]:
			*s.file = ""
		case *s.file == "" || *was.text != "":
			*s.file = *was.file // what overrides the file's secret stays out, so that one must stay in
		}
	}
	if !now.MaxMemoryGiven && !l.changed[lookup("maxmemory")] {
		now.MaxMemory = saved.MaxMemory // it was fitted to the container
	}
	for i := range known {
		d := &known[i]
		text := d.value.get(&now)
		if text == d.value.get(saved) || (d.Secret && !l.changed[d]) {
			continue
		}
		if d.value.list && text != "" {
			text = quoteAll(text)
		} else {
			text = quote(text)
		}
		stale, fresh = append(stale, d.names()...), append(fresh, d.Name+" "+text)
	}
	return stale, fresh
}

func quoteAll(text string) string {
	words := strings.Split(text, " ")
	for i, word := range words {
		words[i] = quote(word)
	}
	return strings.Join(words, " ")
}

// quote returns what protocol.SplitLine reads as the one word given.
func quote(word string) string {
	var quoted strings.Builder
	for _, c := range []byte(word) {
		if c < ' ' || c > '~' || c == '"' || c == '\\' {
			fmt.Fprintf(&quoted, `\x%02x`, c)
		} else {
			quoted.WriteByte(c)
		}
	}
	if word != "" && quoted.String() == word && !strings.ContainsAny(word, " '") {
		return word
	}
	return `"` + quoted.String() + `"`
}
