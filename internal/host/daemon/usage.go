package daemon

import (
	"flag"
	"fmt"
	"path/filepath"
	"reflect"
	"strings"
	"text/tabwriter"

	"github.com/pmdago/pmda/internal/protocol/about"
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
func setUsage(fs *flag.FlagSet) {
	code := codeOf(fs.Usage)
	if fs.Usage == nil || code == stockSetUsage || code == stockCommandLineUsage && codeOf(flag.Usage) == stockUsage {
		fs.Usage = func() { printUsage(fs) }
	}
}

func printUsage(fs *flag.FlagSet) {
	w := tabwriter.NewWriter(fs.Output(), 0, 0, 2, ' ', 0)
	defer w.Flush()
	fmt.Fprintf(w, "Usage: %s [flags]\n\n", filepath.Base(fs.Name()))
	fmt.Fprint(w, "This is a Performance Co-Pilot agent: pmcd starts it, or dials its socket.\n")
	heading := ""
	for _, f := range ListFlags(fs) {
		if f.Heading() != heading {
			heading = f.Heading()
			fmt.Fprintf(w, "\n%s:\n", heading)
		}
		fmt.Fprintf(w, "  %s\t%s\n", f.Synopsis(), strings.ReplaceAll(f.Usage, "\n", "\n\t"))
	}
}

// ListFlags returns the author's flags and then the standard ones, which [Parse] must have added to fs.
func ListFlags(fs *flag.FlagSet) (flags []about.Flag) {
	fs.VisitAll(func(f *flag.Flag) {
		if !isStandard(f) {
			flags = append(flags, describe(f, dashed(f.Name)))
		}
	})
	for _, o := range (&parser{flags: new(Flags)}).options() {
		var names []string
		var last *flag.Flag
		for _, name := range []string{o.short, o.long} {
			if f := fs.Lookup(name); isStandard(f) {
				names, last = append(names, dashed(name)), f
			}
		}
		if last != nil {
			flags = append(flags, describe(last, names...))
		}
	}
	return append(flags, about.Flag{Names: []string{"-?", "--help"}, Usage: "show this text", Standard: true})
}

func dashed(name string) string {
	if len(name) == 1 {
		return "-" + name
	}
	return "--" + name
}

func describe(f *flag.Flag, names ...string) about.Flag {
	value, usage := flag.UnquoteUsage(f)
	switch f.DefValue {
	case "", "0", "0s", "false", "[]":
	default:
		usage += " (default " + f.DefValue + ")"
	}
	return about.Flag{Names: names, Value: value, Usage: usage, Standard: isStandard(f)}
}
