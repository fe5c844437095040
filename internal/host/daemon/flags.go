package daemon

import (
	"errors"
	"flag"
	"fmt"
	"strconv"

	"github.com/pmdago/pmda/internal/host/transport"
)

const maxDomain = 510

// Flags holds the settings that every agent's command line can give.
type Flags struct {
	Domain   int
	Kind     transport.Kind
	Addr     string
	Debug    string
	HelpFile string
	LogFile  string
	User     string
}

// Parse adds PCP's standard flags to fs, except for names that the author has
// taken, and parses args. On entry f holds the defaults.
//
// It accepts getopt's spellings besides Go's: -d253, -pd253 and --dom=253.
// Errors are handled as fs says; -? and --help give [flag.ErrHelp].
func Parse(fs *flag.FlagSet, args []string, f *Flags) error {
	options := (&parser{flags: f}).options()
	for _, o := range options {
		o.addTo(fs)
	}
	setUsage(fs)
	return fs.Parse(rewriteArgs(fs, args))
}

// A parser applies one command line to Flags.
type parser struct {
	flags                  *Flags
	sawTransport, sawDebug bool
}

func (p *parser) options() []*option {
	f := p.flags
	domain := ""
	if f.Domain != 0 {
		domain = strconv.Itoa(f.Domain)
	}
	return []*option{
		{"d", "domain", "use this domain `number`, the one in pmcd.conf", domain, p.setDomain},
		p.transportOption("p", transport.Pipe, "talk to pmcd on standard input and output"),
		p.transportOption("u", transport.Unix, "wait for pmcd on a unix socket at this `path`"),
		p.transportOption("i", transport.Inet, "wait for pmcd on this `port` or service of 127.0.0.1"),
		p.transportOption("6", transport.IPv6, "wait for pmcd on this `port` or service of ::1"),
		{"l", "log", "log to this `file`, or - for standard error", f.LogFile, setText(&f.LogFile)},
		{"U", "username", "run as this `user`", f.User, setText(&f.User)},
		{"h", "helpfile", "take help text from this `file`", f.HelpFile, setText(&f.HelpFile)},
		{"D", "debug", "turn on a comma-separated `list` of debug options: libpmda, pdu", f.Debug, p.addDebug},
	}
}

func (p *parser) setDomain(value string) error {
	domain, err := strconv.Atoi(value)
	if err != nil || domain < 1 || domain > maxDomain {
		return fmt.Errorf("a domain is a number from 1 to %d", maxDomain)
	}
	p.flags.Domain = domain
	return nil
}

func (p *parser) transportOption(short string, kind transport.Kind, usage string) *option {
	o := &option{short: short, long: kind.String(), usage: usage}
	if p.flags.Kind == kind && kind != transport.Pipe {
		o.initial = p.flags.Addr
	}
	o.set = func(addr string) error {
		switch {
		case p.sawTransport && p.flags.Kind != kind:
			return fmt.Errorf("%s and %s are different transports: choose one", p.flags.Kind, kind)
		case kind == transport.Pipe && addr != "true":
			return errors.New("it takes no value")
		case kind == transport.Pipe:
			addr = ""
		case addr == "":
			return errEmpty
		}
		p.sawTransport, p.flags.Kind, p.flags.Addr = true, kind, addr
		return nil
	}
	return o
}

// addDebug lets the first -D replace the default, and later ones add to it.
func (p *parser) addDebug(list string) error {
	if p.sawDebug {
		list = p.flags.Debug + "," + list
	}
	p.sawDebug, p.flags.Debug = true, list
	return nil
}

var errEmpty = errors.New("it cannot be empty")

func setText(field *string) func(string) error {
	return func(value string) error {
		if value == "" {
			return errEmpty
		}
		*field = value
		return nil
	}
}

// An option is one standard flag, and the [flag.Value] of both its names.
type option struct {
	short, long string
	usage       string
	initial     string
	set         func(string) error
}

func (o *option) String() string         { return o.initial }
func (o *option) Set(value string) error { return o.set(value) }
func (o *option) IsBoolFlag() bool       { return o.long == transport.Pipe.String() }

func (o *option) addTo(fs *flag.FlagSet) {
	for _, name := range []string{o.short, o.long} {
		if existing := fs.Lookup(name); existing == nil {
			fs.Var(o, name, o.usage)
		} else if isStandard(existing) { // from an earlier Parse
			existing.Value = o
		}
	}
}

func isStandard(f *flag.Flag) bool {
	_, ok := f.Value.(*option)
	return ok
}
