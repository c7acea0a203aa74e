package main

import (
	"fmt"
	"strings"

	"github.com/spf13/cobra"
)

// withWords makes a command take arguments that look like flags, such as -@all, -1 or --maxmemory.
// The command's own flags may stand anywhere before a "--", and run gets all else.
func withWords(cmd *cobra.Command, run func(cmd *cobra.Command, words []string) error) *cobra.Command {
	cmd.DisableFlagParsing = true
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		cmd.Flags().AddFlagSet(cmd.InheritedFlags())
		flags, words := splitFlags(cmd, args)
		if err := cmd.Flags().Parse(flags); err != nil {
			return cmd.FlagErrorFunc()(cmd, err)
		}
		if cmd.Flags().Changed("help") {
			return cmd.Help()
		}
		return run(cmd, words)
	}
	return cmd
}

func splitFlags(cmd *cobra.Command, args []string) (flags, words []string) {
	for i := 0; i < len(args); i++ {
		name, _, hasValue := strings.Cut(strings.TrimPrefix(args[i], "--"), "=")
		flag := cmd.Flags().Lookup(name)
		switch {
		case args[i] == "--":
			return flags, append(words, args[i+1:]...)
		case args[i] == "-h":
			flags = append(flags, args[i])
		case flag == nil || !strings.HasPrefix(args[i], "--"):
			words = append(words, args[i])
		case hasValue || flag.NoOptDefVal != "" || i+1 == len(args):
			flags = append(flags, args[i])
		default:
			flags = append(flags, args[i], args[i+1])
			i++
		}
	}
	return flags, words
}

// checkWords refuses a mistyped flag, and too few words.
func checkWords(cmd *cobra.Command, words []string, least int) error {
	for _, word := range words {
		if strings.HasPrefix(word, "--") {
			name, _, _ := strings.Cut(word, "=")
			return cmd.FlagErrorFunc()(cmd, fmt.Errorf("unknown flag: %s", name))
		}
	}
	if len(words) < least {
		return cmd.FlagErrorFunc()(cmd, fmt.Errorf("usage: %s", cmd.UseLine()))
	}
	return nil
}
