package install

import (
	"cmp"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/protocol/ident"
)

const (
	recordName    = ".pmdactl.json"
	recordVersion = 2 // It adds Packaged, which an earlier pmdactl would misread. Other records have version 1.
)

// An installRecord, kept in the agent's directory, says what an install did, so that
// an upgrade or a removal touches nothing else.
type installRecord struct {
	Version       int `json:"version"`
	Domain        int `json:"domain"`
	BuiltInDomain int `json:"builtInDomain"` // 0 if unknown

	Packaged string `json:"packaged,omitempty"` // the path of a program that runs in place; Program is then empty

	// These paths are relative to the agent's directory.
	Program  string   `json:"program,omitempty"`
	Launcher string   `json:"launcher,omitempty"`
	Dirs     []string `json:"dirs,omitempty"` // those that we made, outermost first

	Line         string    `json:"line,omitempty"` // of pmcd.conf, in case another program takes it out
	LauncherArgs []string  `json:"launcherArgs,omitempty"`
	ManifestArgs []string  `json:"manifestArgs,omitempty"` // those of the agent's arguments that its manifest gave
	Roots        []string  `json:"roots,omitempty"`        // if the user chose them
	RebuildFile  bool      `json:"rebuildFile,omitempty"`
	Replaced     *replaced `json:"replaced,omitempty"`

	dir string // the agent's
}

// replaced is the agent that ours took the place of, and that returns when ours goes.
type replaced struct {
	Line      string `json:"line"`      // of pmcd.conf
	Namespace string `json:"namespace"` // a namespace file with just its names
}

func (r *installRecord) exists() bool { return r.Version > 0 }

// readRecord returns the zero record with an error, or if pmdactl has not installed the agent.
func (s *Site) readRecord(name string) (installRecord, error) {
	if !ident.Valid(name) {
		return installRecord{}, nil
	}
	path := filepath.Join(s.agentDir(name), recordName)
	data, err := os.ReadFile(path)
	if err != nil {
		return installRecord{}, ignoreAbsence(err)
	}
	r := installRecord{dir: s.agentDir(name)}
	err = json.Unmarshal(data, &r)
	if r.Version > recordVersion {
		return installRecord{}, fmt.Errorf("%s was written by a newer pmdactl; use that one", path)
	}
	outside := func(rel string) bool { return rel != "" && !filepath.IsLocal(rel) }
	if err != nil || !r.exists() || slices.ContainsFunc(append([]string{r.Program, r.Launcher}, r.Dirs...), outside) {
		return installRecord{}, fmt.Errorf("%s is damaged\nDelete it, then use install --replace or remove --force", path)
	}
	return r, nil
}

// files returns the files that we put in the agent's directory, besides the record.
func (r *installRecord) files() []string {
	files := []string{r.Program, r.Launcher}
	if r.Packaged != "" {
		files = append(files, schemaName)
	}
	return slices.DeleteFunc(files, func(rel string) bool { return rel == "" })
}

// program returns the path of the agent's program, or "" for a service.
func (r *installRecord) program() string {
	if r.Program == "" {
		return r.Packaged
	}
	return filepath.Join(r.dir, r.Program)
}

// shell reads a packaged agent's launcher, which lies in /var, where programs may be forbidden.
const shell = "/bin/sh"

// agent returns the agent of a line that has the record's name. PCP's scripts may have replaced the one that we installed.
func (r *installRecord) agent(e pmcdconf.Entry, leaves []pmns.Leaf) *Agent {
	a := &Agent{Entry: e, Process: e.Command, Leaves: leaves, Managed: r.exists() && r.program() == "" && len(e.Command) == 0}
	command := e.Command
	if len(command) > 1 && command[0] == shell {
		command = command[1:]
	}
	if len(command) > 0 && (command[0] == r.program() || r.Launcher != "" && command[0] == filepath.Join(r.dir, r.Launcher)) {
		a.Managed, a.Process = true, append([]string{r.program()}, command[1:]...) // A launcher replaces itself with the program.
	}
	return a
}

// Installed returns a program that pmdactl has installed, with any edits made to
// its line of pmcd.conf since.
func (s *Site) Installed(name string) (a agentdir.Agent, ok bool, err error) {
	p, err := s.newPlanner(name, Options{})
	if err != nil {
		return a, false, err
	}
	a, ok = p.installed()
	return a, ok, nil
}

func (p *planner) installed() (a agentdir.Agent, ok bool) {
	e, _ := parseLine(p.old.Line)
	old := cmp.Or(p.From, p.old.agent(e, pmns.In(p.ns, e.Domain)))
	if len(old.Command) == 0 || !old.Managed {
		return a, false
	}
	a = agentdir.Agent{
		Name: p.Name, Domain: old.Domain, Kind: old.Kind, Addr: old.Addr, NotReady: old.NotReady, Names: old.Leaves, Roots: p.old.Roots,
		Program: p.old.program(), InPlace: p.old.Packaged != "", Args: slices.Concat(old.Process[1:], p.old.LauncherArgs),
	}
	short, long := a, a
	long.LongFlags, long.OwnsFlagD = true, true
	a.OwnsFlagD = index(a.Args, long.DomainArgs()) == 0
	a.Args = deleteFirst(a.Args, a.DomainArgs())
	a.Args = deleteFirst(a.Args, long.ChannelArgs(), short.ChannelArgs())
	// If someone has edited a manifest's arguments in pmcd.conf, they count as that person's own.
	if given := p.old.ManifestArgs; len(given) > 0 && index(a.Args, given) >= 0 {
		a.Args, a.Manifest = deleteFirst(a.Args, given), &manifest.Manifest{Args: given}
	}
	return a, true
}

// parseLine reads one agent's line of pmcd.conf.
func parseLine(line string) (pmcdconf.Entry, error) {
	conf, err := pmcdconf.Parse(recordName, line)
	if err != nil {
		return pmcdconf.Entry{}, err
	}
	if len(conf.Entries()) != 1 {
		return pmcdconf.Entry{}, fmt.Errorf("%s has no line for the agent", recordName)
	}
	return conf.Entries()[0], nil
}

// deleteFirst deletes from words the first of the spellings that occurs there.
func deleteFirst(words []string, spellings ...[]string) []string {
	for _, part := range spellings {
		if i := index(words, part); i >= 0 {
			return slices.Delete(words, i, i+len(part))
		}
	}
	return words
}

// index returns where part first occurs in words, or -1.
func index(words, part []string) int {
	for i := 0; i+len(part) <= len(words); i++ {
		if slices.Equal(words[i:i+len(part)], part) {
			return i
		}
	}
	return -1
}
