package daemon

import (
	"errors"
	"flag"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/host/transport"
)

// authorFlags returns a flag set such as an agent's author might have.
func authorFlags(output io.Writer) *flag.FlagSet {
	fs := flag.NewFlagSet("/opt/pmdajobs", flag.ContinueOnError)
	fs.SetOutput(output)
	fs.String("broker", "localhost:7000", "the broker's `address`")
	fs.Bool("dry", false, "change nothing")
	fs.Bool("v", false, "say more")
	return fs
}

func TestSpellings(t *testing.T) {
	for _, tt := range []struct {
		want  Flags
		lines []string
	}{
		{Flags{Domain: 253}, []string{"-d 253", "-d253", "-d=253", "--domain 253", "--domain=253", "-domain 253",
			"--dom=253", "--do 253", "-pd253", "-vpd 253", "-d1 -d253", "-p --pipe -d253", "-dry -d253", "-broker -d7 -d253",
			"-d253 -- -d7", "-d253 operand -d7"}},
		{Flags{Kind: transport.Inet, Addr: "svn"}, []string{"-i svn", "-isvn", "--inet=svn", "-i1 -isvn"}},
		{Flags{Kind: transport.IPv6, Addr: "7000"}, []string{"-6 7000", "-67000", "--ipv6 7000"}},
		{Flags{Kind: transport.Unix, Addr: "/a=b"}, []string{"-u /a=b", "-u/a=b", "--unix=/a=b", "--un=/a=b"}},
		{Flags{LogFile: "-"}, []string{"-l -", "-l-", "--log -", "--log=-"}},
		{Flags{User: "pcp"}, []string{"-U pcp", "-Upcp", "--username pcp", "--user=pcp"}},
		{Flags{HelpFile: "help"}, []string{"-h help", "-hhelp", "--helpfile=help"}},
		{Flags{Debug: "pdu,appl0"}, []string{"-D pdu,appl0", "-Dpdu -Dappl0", "--debug=pdu,appl0"}},
	} {
		for _, line := range tt.lines {
			var got Flags
			if err := Parse(authorFlags(io.Discard), strings.Fields(line), &got); err != nil || got != tt.want {
				t.Errorf("%s: %+v, %v; want %+v", line, got, err, tt.want)
			}
		}
	}
}

func TestErrors(t *testing.T) {
	for line, want := range map[string]string{
		"-i 7000 -u /s": "inet and unix are different transports",
		"-p67000":       "pipe and ipv6 are different transports",
		"-u/s --pipe":   "unix and pipe are different transports",
		"-d 511":        "a domain is a number from 1 to 510",
		"-dx":           "a domain is a number from 1 to 510",
		"-d":            "needs an argument: -d",
		"-px":           "not defined: -px",
		"--d253":        "not defined: -d253",
		"--log=":        "cannot be empty",
		"--inet=":       "cannot be empty",
		"--pipe=no":     "takes no value",
		"--ip=1 --in=1": "ipv6 and inet are different transports",
		"--he=x":        "not defined: -he",
	} {
		var output strings.Builder
		err := Parse(authorFlags(&output), strings.Fields(line), new(Flags))
		if err == nil || !strings.Contains(err.Error(), want) || !strings.Contains(output.String(), "Usage:") {
			t.Errorf("%s: %v; want %q and the usage", line, err, want)
		}
	}
}

func TestFlagsOverrideDefaults(t *testing.T) {
	fs := authorFlags(io.Discard)
	for range 2 { // a flag set can be parsed again
		f := Flags{Domain: 481, Kind: transport.Unix, Addr: "/s", Debug: "pdu", User: "pcp"}
		err := Parse(fs, []string{"-pDlibpmda"}, &f)
		if want := (Flags{Domain: 481, Debug: "libpmda", User: "pcp"}); err != nil || f != want {
			t.Errorf("%+v, %v; want %+v", f, err, want)
		}
	}
}

func TestAuthorKeepsNamesAndUsage(t *testing.T) {
	fs := authorFlags(io.Discard)
	interval := fs.Int("i", 0, "")
	usages := 0
	fs.Usage = func() { usages++ }
	var f Flags
	err := Parse(fs, []string{"-i5", "--inet", "7000", "-?"}, &f)
	if !errors.Is(err, flag.ErrHelp) || *interval != 5 || f.Addr != "7000" || usages != 1 {
		t.Errorf("error %v, -i %d, flags %+v, %d calls of Usage", err, *interval, f, usages)
	}
}

func TestUsage(t *testing.T) {
	for _, arg := range []string{"-?", "--help", "-help", "-p?"} {
		var output strings.Builder
		if err := Parse(authorFlags(&output), []string{arg}, &Flags{Domain: 481}); !errors.Is(err, flag.ErrHelp) {
			t.Errorf("%s: %v", arg, err)
		}
		text := strings.Join(strings.Fields(output.String()), " ")
		for _, want := range []string{"Usage: pmdajobs [flags]", "--broker address the broker's address (default localhost:7000)",
			"-d, --domain number", "(default 481)", "-p, --pipe talk", "-6, --ipv6 port", "-?, --help"} {
			if !strings.Contains(text, want) {
				t.Errorf("%s: no %q in\n%s", arg, want, &output)
			}
		}
	}
}

// Any text can be a value, in every spelling, whatever it looks like.
func TestValuesStayValues(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"-", "--", "=", "d", "p", "?", "253", " ", "é", "help"}
	for range 500 {
		value := ""
		for range 1 + random.IntN(4) {
			value += pieces[random.IntN(len(pieces))]
		}
		for _, args := range [][]string{{"-l", value}, {"-vl" + value}, {"--log=" + value}, {"--lo", value}} {
			var f Flags
			if err := Parse(authorFlags(io.Discard), args, &f); err != nil || f != (Flags{LogFile: value}) {
				t.Fatalf("%q: %+v, %v", args, f, err)
			}
		}
	}
}

func TestParseDebug(t *testing.T) {
	for list, want := range map[string]Debug{
		"":               {},
		" , ":            {},
		"appl0,fetch":    {Any: true},
		"appl0, PDU":     {PDU: true, Any: true},
		"libpmda,pdubuf": {LibPMDA: true, Any: true},
		"all":            {PDU: true, LibPMDA: true, Any: true},
	} {
		if got := ParseDebug(list); got != want {
			t.Errorf("ParseDebug(%q) = %+v; want %+v", list, got, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{"-pd253 -l-", "--dom 7 -- -x", "-broker -d -?", "-vDpdu,all ---", "--= -"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, line string) {
		args := strings.Split(line, " ")
		fs := authorFlags(io.Discard)
		var flags Flags
		if Parse(fs, args, &flags) != nil {
			return
		}
		if flags.Domain < 0 || flags.Domain > maxDomain || (flags.Kind == transport.Pipe) != (flags.Addr == "") {
			t.Errorf("%q gave %+v", args, flags)
		}
		if !slices.Equal(fs.Args(), args[len(args)-fs.NArg():]) {
			t.Errorf("%q left the operands %q", args, fs.Args())
		}
		if d := ParseDebug(flags.Debug); (d.PDU || d.LibPMDA) && !d.Any {
			t.Errorf("%q gave %+v", flags.Debug, d)
		}
	})
}
