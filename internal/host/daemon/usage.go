package daemon

import (
	"flag"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"text/tabwriter"
)

// The code addresses of package flag's own usage functions, taken before the
// program can replace them. Functions cannot be compared in any other way.
var (
	stockSetUsage         = codeOf(flag.NewFlagSet("", flag.ContinueOnError).Usage)
	stockCommandLineUsage = codeOf(flag.CommandLine.Usage)
	stockUsage            = codeOf(flag.Usage)
)

func codeOf(f func()) uintptr { return reflect.ValueOf(f).Pointer() }

// setUsage installs our usage text, unless the author has written one.
func setUsage(fs *flag.FlagSet, options []*option) {
	code := codeOf(fs.Usage)
	if fs.Usage == nil || code == stockSetUsage || code == stockCommandLineUsage && codeOf(flag.Usage) == stockUsage {
		fs.Usage = func() { printUsage(fs, options) }
	}
}

func printUsage(fs *flag.FlagSet, options []*option) {
	w := tabwriter.NewWriter(fs.Output(), 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintf(w, "Usage: %s [flags]\n\n", filepath.Base(fs.Name()))
	fmt.Fprint(w, "This is a Performance Co-Pilot agent: pmcd starts it, or dials its socket.\n")

	heading := "\nFlags:\n"
	fs.VisitAll(func(f *flag.Flag) {
		if !isStandard(f) {
			fmt.Fprint(w, heading, usageLine(dashed(f.Name), f))
			heading = ""
		}
	})

	fmt.Fprint(w, "\nFlags of every agent:\n")
	for _, o := range options {
		var names []string
		var last *flag.Flag
		for _, name := range []string{o.short, o.long} {
			if f := fs.Lookup(name); isStandard(f) {
				names, last = append(names, dashed(name)), f
			}
		}
		if last != nil {
			fmt.Fprint(w, usageLine(strings.Join(names, ", "), last))
		}
	}
	fmt.Fprint(w, "  -?, --help\tshow this text\n")
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

func usageLine(names string, f *flag.Flag) string {
	value, usage := flag.UnquoteUsage(f)
	switch f.DefValue {
	case "", "0", "0s", "false", "[]":
	default:
		usage += " (default " + f.DefValue + ")"
	}
	return fmt.Sprintf("  %s\t%s\n", strings.TrimSpace(names+" "+value), strings.ReplaceAll(usage, "\n", "\n\t"))
}
