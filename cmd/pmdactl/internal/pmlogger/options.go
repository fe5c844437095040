package pmlogger

import (
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/pflag"
)

// options are the parts of a pmlogger's command line that matter here.
type options struct {
	config, host, interval string
	archive                string // as given, with any strftime fields
	primary                bool
	noPMCD                 bool
}

// otherValueFlags must be known, so that their values do not pass for flags.
var otherValueFlags = map[string]string{
	"d": "directory", "D": "debug", "H": "labelhost", "I": "pmlc-ipc-version", "K": "spec-local", "l": "log",
	"m": "note", "n": "namespace", "p": "PID", "s": "size", "T": "finish", "U": "username",
	"v": "volsize", "V": "version", "x": "control-fd",
}

func parseOptions(args []string) options {
	var o options
	flags := pflag.NewFlagSet("pmlogger", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringVarP(&o.config, "config", "c", "", "")
	flags.StringVarP(&o.host, "host", "h", "", "")
	flags.StringVarP(&o.interval, "interval", "t", "", "")
	flags.BoolVarP(&o.primary, "primary", "P", false, "")
	flags.BoolVarP(&o.noPMCD, "local-PMDA", "o", false, "")
	for short, long := range otherValueFlags {
		flags.StringP(long, short, "", "")
	}
	for short, long := range map[string]string{"L": "linger", "N": "notify", "r": "report", "u": "unbuffered", "y": "local-time"} {
		flags.BoolP(long, short, false, "")
	}
	if len(args) > 1 && flags.Parse(args[1:]) == nil && flags.NArg() > 0 {
		o.archive = flags.Arg(flags.NArg() - 1)
	}
	return o
}

// recordsThisHost is given the name that the logger's pmcd has for its host.
func (o options) recordsThisHost(pmcdHost string) bool {
	hostname, _ := os.Hostname() // Without one, the command line must tell.
	return !o.noPMCD && (pmcdHost == hostname ||
		slices.Contains([]string{"", "localhost", "127.0.0.1", "::1"}, o.host) ||
		strings.HasPrefix(o.host, "local:") || strings.HasPrefix(o.host, "unix:"))
}
