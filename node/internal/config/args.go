package config

import (
	"fmt"
	"strings"
)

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
			name = d.Name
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
