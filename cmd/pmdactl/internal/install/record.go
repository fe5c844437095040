package install

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/protocol/ident"
)

const (
	recordName    = ".pmdactl.json"
	recordVersion = 2 // It adds Packaged, which an earlier pmdactl would misread. Other records have version 1.
)

// A record, kept in the agent's directory, says what an install did, so that
// an upgrade or a removal touches nothing else.
type record struct {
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
}

// replaced is the agent that ours took the place of, and that returns when ours goes.
type replaced struct {
	Line      string `json:"line"`      // of pmcd.conf
	Namespace string `json:"namespace"` // a namespace file with just its names
}

func (s *Site) recordPath(name string) string { return filepath.Join(s.agentDir(name), recordName) }

// readRecord returns nil if pmdactl has not installed the agent.
func (s *Site) readRecord(name string) (*record, error) {
	path := s.recordPath(name)
	if !ident.Valid(name) {
		return nil, nil
	}
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, ignoreAbsence(err)
	}
	var r record
	err = json.Unmarshal(data, &r)
	if r.Version > recordVersion {
		return nil, fmt.Errorf("%s was written by a newer pmdactl; use that one", path)
	}
	outside := func(rel string) bool { return rel != "" && !filepath.IsLocal(rel) }
	if err != nil || r.Version < 1 || slices.ContainsFunc(append([]string{r.Program, r.Launcher}, r.Dirs...), outside) {
		return nil, fmt.Errorf("%s is damaged\nDelete it, then use install --replace or remove --force", path)
	}
	return &r, nil
}

func (r *record) file() (edit.Content, error) {
	data, err := json.MarshalIndent(r, "", "\t")
	return edit.Text(string(data) + "\n"), err
}

// files returns the files that we put in the agent's directory, besides the record.
func (r *record) files() []string {
	files := []string{r.Program, r.Launcher}
	if r.Packaged != "" {
		files = append(files, schemaName)
	}
	return slices.DeleteFunc(files, func(rel string) bool { return rel == "" })
}

// program returns the path of the agent's program, or "" for a service.
func (r *record) program(dir string) string {
	if r.Program == "" {
		return r.Packaged
	}
	return filepath.Join(dir, r.Program)
}

// owns reports whether e is still what we installed in dir. PCP's scripts may have replaced it since.
func (r *record) owns(dir string, e pmcdconf.Entry) bool {
	if r == nil {
		return false
	}
	if len(e.Command) == 0 {
		return r.program(dir) == ""
	}
	started := withoutShell(e.Command)[0]
	return started == r.program(dir) || r.Launcher != "" && started == filepath.Join(dir, r.Launcher)
}

// command returns what the arguments of e's running process include.
func (r *record) command(dir string, e pmcdconf.Entry) []string {
	if len(e.Command) == 0 || !r.owns(dir, e) {
		return e.Command
	}
	return append([]string{r.program(dir)}, withoutShell(e.Command)[1:]...) // A launcher replaces itself with the program.
}

func (r *replaced) leaves() ([]pmns.Leaf, error) {
	ns, err := pmns.Parse(recordName, []byte(r.Namespace), pmns.Options{})
	if err != nil {
		return nil, err
	}
	return ns.Leaves(), nil
}

// Installed returns a program that pmdactl has installed, with any edits made to
// its line of pmcd.conf since.
func (s *Site) Installed(name string) (a agentdir.Agent, ok bool, err error) {
	conf, err := s.readConf()
	if err != nil {
		return a, false, err
	}
	r, err := s.readRecord(name)
	if err != nil || r == nil {
		return a, false, err
	}
	e, listed := conf.Lookup(name)
	if !listed {
		e, _ = parseLine(r.Line)
	}
	if len(e.Command) == 0 || !r.owns(s.agentDir(name), e) {
		return a, false, nil
	}
	a = agentdir.Agent{Name: name, Domain: e.Domain, Kind: e.Kind, Addr: e.Addr, NotReady: e.NotReady, Roots: r.Roots}
	a.Program, a.InPlace = r.program(s.agentDir(name)), r.Packaged != ""
	if ns, err := s.readNamespace(); err == nil {
		a.Names = leavesOf(ns, e.Domain)
	}
	a.Args = slices.Concat(withoutShell(e.Command)[1:], r.LauncherArgs)
	short, long := a, a
	long.LongFlags, long.OwnsFlagD = true, true
	a.OwnsFlagD = index(a.Args, long.DomainArgs()) == 0
	a.Args = deleteFirst(a.Args, a.DomainArgs())
	a.Args = deleteFirst(a.Args, long.ChannelArgs(), short.ChannelArgs())
	r.splitManifestArgs(&a)
	return a, true, nil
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
