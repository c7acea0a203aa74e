package node

import (
	"fmt"
	"strings"

	"github.com/shoal-cache/shoal/node/internal/commands/settings"
	"github.com/shoal-cache/shoal/node/internal/config"
)

// ParseArgs reads a command line of redis-server's form: [file] [--directive value ...].
func ParseArgs(args []string) (Options, error) {
	file, directives, err := config.ParseArgs(args)
	return Options{ConfigFile: file, Directives: directives}, err
}

// Usage describes every directive, for a program's help. Its layout may change.
func Usage() string {
	var text strings.Builder
	for _, d := range config.Directives() {
		fmt.Fprintf(&text, "  --%s", d.Name)
		if d.Default != "" {
			fmt.Fprintf(&text, " (default %s)", d.Default)
		}
		fmt.Fprintf(&text, "\n        %s\n", strings.ReplaceAll(d.Help, "`", ""))
	}
	return text.String()
}

// Version names this build of Shoal, such as "v1.2.0", or "devel".
func Version() string { return settings.Version() }
