package compat

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	// A line of help lists one or two spellings of a flag, and the name of any value.
	flagLine     = regexp.MustCompile(`(?m)^ +(-[\w?-]+)(?:, (--[\w-]+))?( \S+)?(?:  +(.*))?$`)
	defaultValue = regexp.MustCompile(` \(default [^ )]+\)$`)
	commandList  = regexp.MustCompile(`(?s)\nAvailable Commands:\n(.*?)\n\n`)
)

// flagsOf returns a line for each spelling of each flag in the help of a command and its
// subcommands, with any default.
func flagsOf(t *testing.T, program string, words ...string) (flags []string) {
	t.Helper()
	command := strings.Join(append([]string{filepath.Base(program)}, words...), " ")
	help, err := exec.CommandContext(t.Context(), program, append(words, "--help")...).CombinedOutput()
	if err != nil {
		t.Errorf("%s --help: %v\n%s", command, err, help)
	}
	for _, match := range flagLine.FindAllStringSubmatch(string(help), -1) {
		value := ""
		if match[3] != "" {
			value = " VALUE"
		}
		for _, spelling := range match[1:3] {
			if spelling != "" {
				flags = append(flags, command+" "+spelling+value+defaultValue.FindString(match[4]))
			}
		}
	}
	if list := commandList.FindSubmatch(help); list != nil {
		for line := range strings.Lines(string(list[1])) {
			flags = append(flags, flagsOf(t, program, slices.Concat(words, strings.Fields(line)[:1])...)...)
		}
	}
	return flags
}

// flagsOfFirstCommands covers the first release's commands. Those of dial are the flags of every agent.
func flagsOfFirstCommands(t *testing.T) []string {
	t.Helper()
	pmdactl := build(t, "./cmd/pmdactl")
	return slices.Concat(flagsOf(t, build(t, programs+"dial")), flagsOf(t, build(t, "./cmd/pmdaopenmetrics")),
		flagsOf(t, pmdactl), flagsOf(t, pmdactl, "uninstall"))
}

func TestFlagsOfTheRelease(t *testing.T) {
	t.Parallel()
	today := flagsOfFirstCommands(t)
	wantAllOf(t, "the release", recorded(t, release1, "flags.txt", joinLines(today)), today)
}

func TestFrozenFlags(t *testing.T) {
	skipIfRecording(t)
	t.Parallel()
	today := slices.DeleteFunc(flagsOfFirstCommands(t), func(line string) bool { return strings.HasPrefix(line, "dial ") })
	wantFrozen(t, "flags.txt", append(today, flagsOf(t, build(t, "./cmd/pmdahub"))...))
}
