package install

import (
	"context"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
)

// ConfigDir returns the folder of an agent's own files.
func (s *Site) ConfigDir(name string) string {
	return manifest.ConfigDir(s.get("PCP_SYSCONF_DIR"), name)
}

// planManifest plans the agent's own files, and returns the agent with all its
// arguments. Without a manifest file, those of an earlier one stay as they are.
func (p *planner) planManifest(a agentdir.Agent, rec *record) (agentdir.Agent, error) {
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
	p.warnings = append(p.warnings, notes...)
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

// splitManifestArgs takes the arguments that came from a manifest out of a's.
// If someone has edited them in pmcd.conf, they count as that person's own.
func (r *record) splitManifestArgs(a *agentdir.Agent) {
	if len(r.ManifestArgs) > 0 && index(a.Args, r.ManifestArgs) >= 0 {
		a.Args, a.Manifest = deleteFirst(a.Args, r.ManifestArgs), &manifest.Manifest{Args: r.ManifestArgs}
	}
}
