package install

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// placeFiles plans the agent's directory, notes it in rec, and returns the entry that starts the agent.
func (p *planner) placeFiles(a agentdir.Agent, rec *installRecord) (pmcdconf.Entry, error) {
	entry := pmcdconf.Entry{Name: a.Name, Domain: a.Domain, Kind: a.Kind, Addr: a.Addr, NotReady: a.NotReady}
	contents := map[string]edit.Content{}
	for _, rel := range p.old.files() {
		contents[rel] = edit.Content{}
	}
	if a.Program != "" {
		folder := p.folderFor(a)
		if a.InPlace = isPackaged(a.Program); a.InPlace {
			rec.Version, rec.Packaged = recordVersion, a.Program
			delete(contents, schemaName) // compareMetrics replaces it.
		} else {
			program, err := os.ReadFile(a.Program)
			if err != nil {
				return entry, err
			}
			rec.Program = filepath.Join(folder, a.Executable())
			contents[rec.Program] = edit.Program(program)
		}
		entry.Command = append([]string{rec.program()}, a.DomainArgs()...)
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
	err = p.Changes.Set(filepath.Join(p.dir, recordName), edit.JSON(rec))
	if rec.RebuildFile {
		err = errors.Join(err, p.Changes.Set(p.rebuildPath(), edit.Text(pmns.Format(a.Leaves()))))
	} else if p.old.RebuildFile {
		err = errors.Join(err, p.Changes.Set(p.rebuildPath(), edit.Content{}))
	}
	for _, rel := range slices.Sorted(maps.Keys(contents)) {
		err = errors.Join(err, p.Changes.Set(filepath.Join(p.dir, rel), contents[rel]))
	}
	return entry, err
}

// folderFor returns where in its directory the agent can go without overwriting anyone's file.
func (p *planner) folderFor(a agentdir.Agent) string {
	for _, name := range []string{a.Executable(), agentdir.LauncherName} {
		if edit.Exists(filepath.Join(p.dir, name)) && !slices.Contains(p.old.files(), name) {
			return "pmdactl"
		}
	}
	return "."
}

// ConfigDir returns the folder of an agent's own files.
func (s *Site) ConfigDir(name string) string {
	return manifest.ConfigDir(s.get("PCP_SYSCONF_DIR"), name)
}

// planManifest plans the agent's own files, and returns the agent with all its
// arguments. Without a manifest file, those of an earlier one stay as they are.
func (p *planner) planManifest(a agentdir.Agent, rec *installRecord) (agentdir.Agent, error) {
	if a.Manifest == nil {
		return a, nil
	}
	rec.ManifestArgs = a.Manifest.ArgsFor(p.ConfigDir(a.Name))
	a.Args = slices.Concat(rec.ManifestArgs, a.Args)
	if a.Manifest.Path == "" {
		return a, nil
	}
	p.manifest = a.Manifest
	return a, p.planConfig(a.Manifest)
}

// planConfig plans the configuration files of m. The zero Manifest removes those that are unedited.
func (p *planner) planConfig(m *manifest.Manifest) error {
	notes, err := m.PlanConfig(&p.Changes, p.ConfigDir(p.Name))
	for _, note := range notes {
		p.warnf("%s", note)
	}
	return err
}

// secureSecrets is not undone by a rollback, since the journal must not hold a secret.
func (r *run) secureSecrets(context.Context) error {
	if r.manifest == nil {
		return nil
	}
	notes, err := r.manifest.SecureSecrets(r.ConfigDir(r.Name))
	for _, note := range notes {
		r.printf("%s", note)
	}
	return err
}

// isPackaged reports whether a program lies where pmdactl's packages put their agents.
// Such a program runs in place, so that the package manager vouches for all that pmcd runs.
func isPackaged(program string) bool {
	dir := filepath.Dir(program)
	return filepath.Base(filepath.Dir(dir)) == "libexec" && edit.Exists(filepath.Join(dir, agentdir.HookName))
}
