package agentdir

import (
	"cmp"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// mark is in the Install script of every directory that Write has made.
const mark = "# Written by pmdactl package."

// Write makes dir the conventional directory of a pipe agent, which PCP's own scripts
// install and remove. It updates a directory of its own making, and refuses to
// overwrite anything else. It returns the names of the files.
func Write(dir string, a Agent) ([]string, error) {
	files, err := a.files()
	if err := cmp.Or(a.Validate(), err); err != nil {
		return nil, err
	}
	var changes edit.List
	names := slices.Sorted(maps.Keys(files))
	script, _ := os.ReadFile(filepath.Join(dir, "Install"))
	ours := strings.Contains(string(script), mark)
	if ours { // Install would pick these up, though they may no longer belong.
		stale := map[string]edit.Content{"help": {}, "help.dir": {}, "help.pag": {}, LauncherName: {}}
		maps.Copy(stale, files)
		files = stale
	}
	for name, content := range files {
		if !ours && edit.Exists(filepath.Join(dir, name)) {
			return nil, fmt.Errorf("%s has a file %s that pmdactl package did not write\nChoose another folder with --output", dir, name)
		}
		if err := changes.Set(filepath.Join(dir, name), content); err != nil {
			return nil, err
		}
	}
	return names, changes.Apply()
}

func (a Agent) files() (map[string]edit.Content, error) {
	program, err := os.ReadFile(a.Program)
	if err != nil {
		return nil, err
	}
	files := map[string]edit.Content{
		a.Executable(): edit.Program(program),
		// PCP's scripts make this symbol a shell variable, so a bare name such as PATH would harm them.
		"domain.h": edit.Text(fmt.Sprintf("#define %s_DOMAIN %d\n", strings.ToUpper(a.Name), a.Domain)),
		"root":     edit.Text(pmns.Format(a.Leaves())),
	}
	settings := []string{"iam=" + a.Name}

	tops := pmns.Tops(a.Names)
	if !slices.Equal(tops, []string{a.Name}) {
		settings = append(settings, "pmns_name="+Quote(strings.Join(tops, " ")))
	}
	for _, top := range tops {
		name := "pmns." + top
		if top == a.Name || len(tops) == 1 {
			name = "pmns"
		}
		files[name] = edit.Text(pmns.FormatPart(a.Leaves(), top))
	}
	if a.hasAliases() {
		settings = append(settings, "pmns_dupok=true")
	}
	if a.NotReady {
		settings = append(settings, "ipc_prot='binary notready'")
	}
	// PCP's scripts expand $args unquoted, so only the plainest words can go there.
	risky := func(arg string) bool { return Quote(arg) != arg }
	if len(a.Interpreter) > 0 || !FitsConf(a.Args) || slices.ContainsFunc(a.Args, risky) {
		files[LauncherName] = edit.Program(a.Launcher(a.Args))
		settings = append(settings, "pmda_name="+LauncherName)
	} else if len(a.Args) > 0 {
		settings = append(settings, "args="+Quote(strings.Join(a.Args, " ")))
	}
	if len(a.Help) > 0 {
		files["help"] = edit.Text(formatHelp(a.Help))
	}
	files["Install"] = script(settings, "pmdaInstall")
	files["Remove"] = script(settings, "pmdaRemove")
	return files, nil
}

// FitsConf reports whether args can stand in pmcd.conf as they are, leaving room for the rest of the line.
func FitsConf(args []string) bool {
	return len(strings.Join(args, " ")) < pmcdconf.MaxLine/2 &&
		!slices.ContainsFunc(args, func(arg string) bool { return !pmcdconf.Plain(arg) })
}

func (a Agent) hasAliases() bool {
	ids := map[string]bool{}
	for _, l := range a.Leaves() {
		ids[l.ID()] = true
	}
	return len(ids) < len(a.Names)
}

func script(settings []string, action string) edit.Content {
	return edit.Program(fmt.Appendf(nil, `#!/bin/sh
%s Run it as root, from this folder.

. "$PCP_DIR/etc/pcp.env"
. "$PCP_SHARE_DIR/lib/pmdaproc.sh"

%s

pmdaSetup
%s
exit
`, mark, strings.Join(settings, "\n"), action))
}
