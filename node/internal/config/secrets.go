package config

import (
	"fmt"
	"strings"
)

// secret is a directive that is given as text, or under NAME-file as the file that holds it.
type secret struct {
	name       string
	text, file *string
}

func (c *Config) secrets() []secret {
	return []secret{{"requirepass", &c.RequirePass, &c.RequirePassFile}, {"masterauth", &c.MasterAuth, &c.MasterAuthFile}}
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
	*s.text = strings.Trim(strings.Join(lines, "\n"), "\n")
	if *s.text == "" || strings.Contains(*s.text, "\n") {
		return fmt.Errorf("%s-file: %s must hold one line of text", s.name, *s.file)
	}
	return nil
}
