package install

import (
	"cmp"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
)

// placeFiles plans the agent's directory, notes it in rec, and returns the entry that starts the agent.
func (p *planner) placeFiles(a agentdir.Agent, rec *record) (pmcdconf.Entry, error) {
	entry := pmcdconf.Entry{Name: a.Name, Domain: a.Domain, Kind: a.Kind, Addr: a.Addr, NotReady: a.NotReady}
	contents := map[string]edit.Content{}
	if p.old != nil {
		rec.Dirs = p.old.Dirs
		for _, rel := range p.old.files() {
			contents[rel] = edit.Content{}
		}
	}
	if a.Program != "" {
		folder := p.folderFor(a)
		if a.InPlace = isPackaged(a.Program); a.InPlace {
			rec.Version, rec.Packaged = recordVersion, a.Program
			delete(contents, schemaName) // planSchema replaces it.
		} else {
			program, err := os.ReadFile(a.Program)
			if err != nil {
				return entry, err
			}
			rec.Program = filepath.Join(folder, a.Executable())
			contents[rec.Program] = edit.Program(program)
		}
		entry.Command = append([]string{rec.program(p.dir)}, a.DomainArgs()...)
		args := append(a.ChannelArgs(), a.Args...)
		if len(a.Interpreter) == 0 && agentdir.FitsConf(args) {
			entry.Command = append(entry.Command, args...)
		} else {
			rec.Launcher, rec.LauncherArgs = filepath.Join(folder, agentdir.LauncherName), args
			contents[rec.Launcher] = edit.Program(a.Launcher(args))
			entry.Command[0] = filepath.Join(p.dir, rec.Launcher)
			if a.InPlace {
				entry.Command = slices.Insert(entry.Command, 0, shell)
			}
		}
	}
	var err error
	if rec.Line, err = entry.Line(); err != nil {
		return entry, err
	}
	for _, rel := range []string{".", filepath.Dir(cmp.Or(rec.Program, rec.Launcher))} {
		if !edit.Exists(filepath.Join(p.dir, rel)) && !slices.Contains(rec.Dirs, rel) {
			rec.Dirs = append(rec.Dirs, rel)
		}
	}
	rec.RebuildFile = p.droppedByRebuild(a.Leaves())
	recorded, err := rec.file()
	err = errors.Join(err, p.Changes.Set(p.recordPath(a.Name), recorded), p.setRebuildFile(rec.RebuildFile, a.Leaves()))
	for _, rel := range slices.Sorted(maps.Keys(contents)) {
		err = errors.Join(err, p.Changes.Set(filepath.Join(p.dir, rel), contents[rel]))
	}
	return entry, err
}

// folderFor returns where in its directory the agent can go without overwriting anyone's file.
func (p *planner) folderFor(a agentdir.Agent) string {
	for _, name := range []string{a.Executable(), agentdir.LauncherName} {
		if edit.Exists(filepath.Join(p.dir, name)) && (p.old == nil || !slices.Contains(p.old.files(), name)) {
			return "pmdactl"
		}
	}
	return "."
}
