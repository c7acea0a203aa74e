package config

import (
	"fmt"
	"slices"
	"strings"
)

// secret is a directive that is given as text, or under NAME-file as the file that holds it.
type secret struct {
	name       string
	text, file *string
}

func (c *Config) secrets() []secret {
	return []secret{
		{"requirepass", &c.RequirePass, &c.RequirePassFile},
		{"masterauth", &c.MasterAuth, &c.MasterAuthFile},
		{"masterauth-previous", &c.PreviousAuth, &c.PreviousAuthFile},
	}
}

// read fills in the text from the file, if there is one.
func (s secret) read() error {
	if *s.file == "" {
		return nil
	}
	if *s.text != "" {
		return fmt.Errorf("%s and %[1]s-file are both set: choose one", s.name)
	}
	lines, err := readLines(*s.file)
	if err != nil {
		return fmt.Errorf("%s-file: %w", s.name, err)
	}
	lines = slices.DeleteFunc(lines, func(line string) bool { return strings.TrimSpace(line) == "" })
	if len(lines) != 1 {
		return fmt.Errorf("%s-file: %s must hold one line of text", s.name, *s.file)
	}
	*s.text = lines[0]
	return nil
}

// PaddedSecrets returns the files whose secret begins or ends with a blank. That may be a slip,
// but trimming it would lock out the clients and peers that have the secret as it is.
func (c *Config) PaddedSecrets() (files []string) {
	for _, s := range c.secrets() {
		if *s.file != "" && strings.TrimSpace(*s.text) != *s.text {
			files = append(files, *s.file)
		}
	}
	return files
}
