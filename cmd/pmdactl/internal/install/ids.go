package install

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

func (s *Site) idsDir() string { return filepath.Join(s.get("PCP_VAR_DIR"), "config", "pmda") }

// idFiles returns the files in which an agent of that domain has saved its ids.
func (s *Site) idFiles(domain int) []string {
	return filesWithPrefix(s.idsDir(), strconv.Itoa(domain)+".")
}

// planIDs has the saved ids follow an agent to another domain, so that each
// instance keeps its id in rewritten archives. No file is overwritten for that.
func (p *planner) planIDs() {
	if p.From == nil || p.installedByOthers() || len(p.From.Command) == 0 || p.From.Domain == p.To.Domain {
		return
	}
	if taken := p.idFiles(p.To.Domain); len(taken) > 0 {
		p.warnf("the agent will use the ids that an earlier one saved, as in %s, so its instances may be renumbered", taken[0])
		return
	}
	p.MoveIDs = true
}

func (r *run) moveIDs(context.Context) error { return r.renameIDs(r.From, r.To) }

// renameIDs gives the new domain to each name that begins with the old, also within the
// folders of a hub's services. It only renames, and stays in a folder that PCP's user can write.
func (r *run) renameIDs(from, to *configured) error {
	if !r.MoveIDs {
		return nil
	}
	root, err := os.OpenRoot(r.idsDir())
	if err != nil {
		return ignoreAbsence(err)
	}
	defer root.Close()
	old, next := strconv.Itoa(from.Domain)+".", strconv.Itoa(to.Domain)+"."
	var paths []string
	// A rollback may find some files with the new name in a folder that still has the old, so both folders are entered.
	err = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err == nil && path != "." && entry.IsDir() && !strings.HasPrefix(path, old) && !strings.HasPrefix(path, next) {
			return fs.SkipDir
		}
		if strings.HasPrefix(filepath.Base(path), old) {
			paths = append(paths, path)
		}
		return err
	})
	for _, path := range slices.Backward(paths) {
		dir, name := filepath.Split(path)
		err = errors.Join(err, root.Rename(path, dir+next+name[len(old):]))
	}
	return err
}
