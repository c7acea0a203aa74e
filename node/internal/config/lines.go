package config

import (
	"bytes"
	"errors"
	"fmt"
	"iter"
	"os"
	"strings"
)

// This file reads text files by lines, and collects what is wrong with them.

// Line is the words of a line, with its place, such as "users.acl:3".
type Line struct {
	Where string
	Words []string
}

// UserLines returns the lines that define users: those of aclfile, or else the user lines.
func (c *Config) UserLines() ([]Line, error) {
	if c.ACLFile == "" {
		return c.Users, nil
	}
	lines, err := readLines(c.ACLFile)
	if err != nil {
		return nil, fmt.Errorf("aclfile: %w", err)
	}
	var users []Line
	for where, line := range statements(c.ACLFile, lines) {
		users = append(users, Line{where, asciiFields(line)}) // as in Redis, quote marks are plain text here
	}
	return users, nil
}

// blanks part the words of a line. Other white space may belong to a password or a pattern.
const blanks = " \t\n\v\f\r"

func asciiFields(text string) []string {
	return strings.FieldsFunc(text, func(c rune) bool { return strings.ContainsRune(blanks, c) })
}

func readLines(file string) ([]string, error) {
	content, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	if bytes.IndexByte(content, 0) >= 0 {
		return nil, fmt.Errorf("%s is not UTF-8 text: save it as UTF-8", file)
	}
	return splitLines(string(content)), nil
}

// splitLines returns the lines of a text, whatever ends them.
func splitLines(text string) []string {
	text = strings.TrimPrefix(text, "\ufeff")
	return strings.Split(strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text), "\n")
}

// statements yields the lines that are neither blank nor comments, each after its place.
func statements(file string, lines []string) iter.Seq2[string, string] {
	return func(yield func(where, line string) bool) {
		for i, line := range lines {
			line = strings.TrimSpace(line)
			if line != "" && line[0] != '#' && !yield(fmt.Sprintf("%s:%d", file, i+1), line) {
				return
			}
		}
	}
}

// maxFaults bounds a report, which may be of a file that holds no settings at all.
const maxFaults = 100

// Faults collects errors, so that all can be mended at once. The zero Faults is empty.
type Faults struct{ list []error }

// Add notes err, unless it is nil, behind its place, if it has one.
func (f *Faults) Add(where string, err error) {
	switch {
	case err == nil || f.Full():
	case len(f.list) == maxFaults:
		f.list = append(f.list, fmt.Errorf("there are more errors than these %d", maxFaults))
	case where == "":
		f.list = append(f.list, err)
	default:
		f.list = append(f.list, fmt.Errorf("%s: %w", where, err))
	}
}

// Full reports whether further errors would be dropped.
func (f *Faults) Full() bool { return len(f.list) > maxFaults }

// Err returns the errors, one a line, or nil.
func (f *Faults) Err() error { return errors.Join(f.list...) }
