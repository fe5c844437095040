package install

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
)

// guardScript stands in for the Remove script of an agent that ours has replaced.
const guardScript = `#!/bin/sh
# Written by pmdactl. The script that was here, now ` + keptScript + `, would take out the agent that has replaced its own.
echo "This agent has been replaced. To remove the one in its place, run: pmdactl remove $(basename "$PWD")"
`

const keptScript = ".Remove.replaced"

// guardAgent keeps the removal of a replaced agent's package, which runs its Remove script, from taking out
// ours. Once ours is gone it puts that script back. A packaged agent has a trigger instead.
func (r *run) guardAgent(context.Context) error {
	script, kept := filepath.Join(r.agentDir(r.Name), "Remove"), filepath.Join(r.agentDir(r.Name), keptScript)
	rec, err := r.readRecord(r.Name)
	text, _ := os.ReadFile(script)
	guarded, needed := string(text) == guardScript, rec.Replaced != nil && rec.Packaged == ""
	switch {
	case err != nil || guarded && needed:
		return err
	case guarded:
		return ignoreAbsence(os.Rename(kept, script))
	case !needed || text == nil: // Its package may have been removed or upgraded since.
		return ignoreAbsence(os.Remove(kept))
	}
	// The script may be a link into /usr, so it is replaced, and not written to. A kill at any moment loses neither.
	draft := kept + ".new"
	if err := errors.Join(ignoreAbsence(os.Remove(kept)), os.Link(script, kept), edit.Write(draft, edit.Program([]byte(guardScript)))); err != nil {
		return err
	}
	return os.Rename(draft, script)
}
