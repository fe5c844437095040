package install

import (
	"context"
	"encoding/json"
	"path/filepath"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/agentdir"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/internal/check"
)

// isPackaged reports whether a program lies where pmdactl's packages put their agents.
// Such a program runs in place, so that the package manager vouches for all that pmcd runs.
func isPackaged(program string) bool {
	dir := filepath.Dir(program)
	return filepath.Base(filepath.Dir(dir)) == "libexec" && edit.Exists(filepath.Join(dir, agentdir.HookName))
}

// shell reads a packaged agent's launcher, which lies in /var, where programs may be forbidden.
const shell = "/bin/sh"

func withoutShell(command []string) []string {
	if len(command) > 1 && command[0] == shell {
		return command[1:]
	}
	return command
}

// schemaName is the file, beside the record, that has the metrics of a packaged agent's trial run.
const schemaName = ".pmdactl-schema.json"

// planSchema saves the metrics of a packaged agent, whose program will be gone when the next version is compared.
func (p *planner) planSchema(ctx context.Context, a agentdir.Agent, o Options) error {
	if !isPackaged(a.Program) {
		return nil
	}
	schema, _ := p.nextSchema(ctx, a, o) // If there is none, the next upgrade warns of that.
	data, err := json.Marshal(schema)
	if err != nil {
		return err
	}
	return p.Changes.Set(filepath.Join(p.dir, schemaName), edit.Text(string(data)+"\n"))
}

// installedSchema returns the metrics of the installed agent's trial run, or nil. A broken agent must not stop its upgrade.
func (p *planner) installedSchema(ctx context.Context, a agentdir.Agent, o Options) (schema *check.Schema) {
	if a.InPlace {
		schema, _ = check.LoadSchema(filepath.Join(p.dir, schemaName))
	} else {
		schema, _ = p.trialSchema(ctx, a, a.Domain, o)
	}
	return schema
}
