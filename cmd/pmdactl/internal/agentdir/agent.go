// Package agentdir describes an agent as it is deployed, and writes PCP's
// conventional directory for it.
package agentdir

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// maxSocketPath is the longest path of a unix socket that every platform allows.
const maxSocketPath = 103

// An Agent is all that pmcd must be told about an agent.
type Agent struct {
	Name   string
	Domain int
	Names  []pmns.Leaf // its dynamic roots, or every static name; their domains are ignored
	Roots  []string    // the dynamic roots, if the user chose them

	Program     string   // the file to copy; none for a service that is listening already
	InPlace     bool     // Program is run where it is, and not copied
	Interpreter []string // what runs Program, if it is a script
	Args        []string
	// Manifest, if any, names its own files, and has the arguments that come before Args.
	Manifest  *manifest.Manifest
	LongFlags bool // Program takes --unix and the like, so -u, -i and -6 may be its own
	OwnsFlagD bool // Program gives -d a meaning of its own

	Inventory *recording.Inventory // its metrics, if a trial run has shown them
	Help      []Topic              // for a help file, if its names are static

	Kind     pmcdconf.Kind
	Addr     string
	NotReady bool
}

// CheckName reports why name cannot name an agent, if it cannot.
func CheckName(name string) error {
	const maxName = 63 // pmdaroot's limit
	if !ident.Valid(name) || len(name) > maxName {
		return fmt.Errorf("%.80q cannot name an agent: use a letter followed by up to %d letters, digits or _", name, maxName-1)
	}
	return nil
}

// FirstFreeDomain starts the domains, up to [pcp.MaxDomain], that the register
// of neither PCP 6 nor PCP 7 gives to an agent.
const FirstFreeDomain = 256

// CheckDomain reports why an agent cannot have that domain, if it cannot.
func CheckDomain(domain int) error {
	if domain < 1 || domain > pcp.MaxDomain {
		return fmt.Errorf("the domain %d is out of range: use 1 to %d, and %d or more for your own agents", domain, pcp.MaxDomain, FirstFreeDomain)
	}
	return nil
}

// Validate reports what pmcd could not accept.
func (a Agent) Validate() error {
	if err := errors.Join(CheckName(a.Name), CheckDomain(a.Domain), a.checkChannel()); err != nil {
		return err
	}
	if len(a.Names) == 0 {
		return fmt.Errorf("%s has no metric names; give the top of its subtree with --root, or its namespace file with --pmns", a.Name)
	}
	return pmns.Check(a.Leaves())
}

func (a Agent) checkChannel() error {
	switch a.Kind {
	case pmcdconf.Unix:
		if !filepath.IsAbs(a.Addr) || len(a.Addr) > maxSocketPath {
			return fmt.Errorf("the socket %q needs an absolute path of at most %d bytes", a.Addr, maxSocketPath)
		}
	case pmcdconf.Inet, pmcdconf.IPv6:
		if port, err := strconv.ParseUint(a.Addr, 10, 16); err != nil || port == 0 {
			return fmt.Errorf("%q is not a port number from 1 to 65535; pmcd reaches agents only on localhost, and misreads service names", a.Addr)
		}
	}
	if a.NotReady && a.Kind != pmcdconf.Pipe {
		return errors.New("pmcd allows notready only for an agent on a pipe")
	}
	return nil
}

// Leaves returns the agent's names in its domain.
func (a Agent) Leaves() []pmns.Leaf {
	leaves := slices.Clone(a.Names)
	for i := range leaves {
		leaves[i].Domain = a.Domain
	}
	return leaves
}

// Executable returns the name that the copy of Program has in the agent's directory.
func (a Agent) Executable() string {
	if len(a.Interpreter) > 0 {
		return "pmda" + a.Name + filepath.Ext(a.Program)
	}
	return "pmda" + a.Name
}

// DomainArgs returns the flag that tells the agent its domain.
func (a Agent) DomainArgs() []string {
	if a.OwnsFlagD {
		return []string{"--domain", strconv.Itoa(a.Domain)}
	}
	return []string{"-d", strconv.Itoa(a.Domain)}
}

// ChannelArgs returns the flag that makes the agent listen where pmcd will dial.
func (a Agent) ChannelArgs() []string {
	flag, ok := map[pmcdconf.Kind]string{pmcdconf.Unix: "-u", pmcdconf.Inet: "-i", pmcdconf.IPv6: "-6"}[a.Kind]
	if !ok {
		return nil
	}
	if a.LongFlags {
		flag = "--" + string(a.Kind)
	}
	return []string{flag, a.Addr}
}

// HookName is the file name of the part of pmdactl that a package has beside its agent.
const HookName = "pmdactl-hook"

// LauncherName is the file name of the script that [Agent.Launcher] returns.
const LauncherName = "start"

// Launcher returns a script that becomes the agent, with the script's own
// arguments and then args. It carries what pmcd.conf cannot.
func (a Agent) Launcher(args []string) []byte {
	program := `"${0%/*}/"` + Quote(a.Executable())
	if a.InPlace {
		program = Quote(a.Program)
	}
	words := slices.Concat([]string{"exec"}, quoteAll(a.Interpreter), []string{program, `"$@"`}, quoteAll(args))
	return []byte("#!/bin/sh\n# Written by pmdactl, as pmcd.conf cannot carry this command line unchanged.\n" + strings.Join(words, " ") + "\n")
}

// Quote returns word in a form that a shell reads back as that one word.
func Quote(word string) string {
	if word != "" && strings.Trim(word, shellSafe) == "" {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}

const shellSafe = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%"

func quoteAll(words []string) []string {
	quoted := make([]string, len(words))
	for i, word := range words {
		quoted[i] = Quote(word)
	}
	return quoted
}

// Join returns words as a shell command line.
func Join(words []string) string { return strings.Join(quoteAll(words), " ") }
