package install

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
	"github.com/pmdago/pmda/internal/ident"
)

const (
	recordName    = ".pmdactl.json"
	recordVersion = 1
)

// A record, kept in the agent's directory, says what an install did, so that
// an upgrade or a removal touches nothing else.
type record struct {
	Version       int `json:"version"`
	Domain        int `json:"domain"`
	BuiltInDomain int `json:"builtInDomain"` // 0 if unknown

	// Paths are relative to the agent's directory.
	Program  string   `json:"program,omitempty"`
	Launcher string   `json:"launcher,omitempty"`
	Dirs     []string `json:"dirs,omitempty"` // those that we made, outermost first

	LauncherArgs []string  `json:"launcherArgs,omitempty"`
	Roots        []string  `json:"roots,omitempty"` // if the user chose them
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
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	if err != nil {
		return nil, err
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

func (r *record) content() (content, error) {
	data, err := json.MarshalIndent(r, "", "\t")
	return textFile(string(data) + "\n"), err
}

// files returns the files that we put in the agent's directory, besides the record.
func (r *record) files() []string {
	return slices.DeleteFunc([]string{r.Program, r.Launcher}, func(rel string) bool { return rel == "" })
}

// owns reports whether e is still what we installed in dir. PCP's scripts may have replaced it since.
func (r *record) owns(dir string, e pmcdconf.Entry) bool {
	if r == nil {
		return false
	}
	if len(e.Command) == 0 {
		return r.Program == ""
	}
	return slices.ContainsFunc(r.files(), func(rel string) bool { return filepath.Join(dir, rel) == e.Command[0] })
}

// command returns what the arguments of e's running process include.
func (r *record) command(dir string, e pmcdconf.Entry) []string {
	if len(e.Command) == 0 || !r.owns(dir, e) {
		return e.Command
	}
	return append([]string{filepath.Join(dir, r.Program)}, e.Command[1:]...) // a launcher has become the program
}

func (r *replaced) leaves() ([]pmns.Leaf, error) {
	ns, err := pmns.Parse(recordName, []byte(r.Namespace), pmns.Options{})
	if err != nil {
		return nil, err
	}
	return ns.Leaves(), nil
}

// Installed returns the channel, arguments and chosen roots of an agent that pmdactl has
// installed, with any edits made to its line of pmcd.conf since.
func (s *Site) Installed(name string) (a agentdir.Agent, ok bool, err error) {
	conf, err := s.readConf()
	if err != nil {
		return a, false, err
	}
	r, err := s.readRecord(name)
	e, listed := conf.Lookup(name)
	if err != nil || !listed || len(e.Command) == 0 || !r.owns(s.agentDir(name), e) {
		return a, false, err
	}
	args := slices.Concat(e.Command[1:], r.LauncherArgs)
	for _, ours := range [][]string{{"-d", strconv.Itoa(e.Domain)}, agentdir.ChannelArgs(e.Kind, e.Addr)} {
		if i := index(args, ours); i >= 0 {
			args = slices.Delete(args, i, i+len(ours))
		}
	}
	return agentdir.Agent{Name: name, Domain: e.Domain, Kind: e.Kind, Addr: e.Addr, Args: args, Roots: r.Roots}, true, nil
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
