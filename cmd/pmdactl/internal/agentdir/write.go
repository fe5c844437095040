package agentdir

import (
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

// Write makes dir the conventional directory of a pipe agent, which PCP's own
// scripts install and remove. It has a help file if there are topics. Write
// updates a directory of its own making, and refuses to overwrite anything
// else. It returns the names of the files.
func Write(dir string, a Agent, topics []Topic) ([]string, error) {
	if err := a.Validate(); err != nil {
		return nil, err
	}
	files, err := a.files(topics)
	if err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(files))
	if err := prepare(dir, names); err != nil {
		return nil, err
	}
	for _, name := range names {
		if err := edit.Write(filepath.Join(dir, name), files[name]); err != nil {
			return nil, err
		}
	}
	return names, nil
}

// prepare makes dir ready for the named files. Of an earlier package, it
// deletes the files that Install would pick up though they no longer belong.
func prepare(dir string, names []string) error {
	if script, _ := os.ReadFile(filepath.Join(dir, "Install")); !strings.Contains(string(script), mark) {
		for _, name := range names {
			if edit.Exists(filepath.Join(dir, name)) {
				return fmt.Errorf("%s has a file %s that pmdactl package did not write\nChoose another folder with --output", dir, name)
			}
		}
		return nil
	}
	for _, name := range []string{"help", "help.dir", "help.pag", LauncherName} {
		if slices.Contains(names, name) {
			continue
		}
		if err := edit.Write(filepath.Join(dir, name), edit.Content{}); err != nil {
			return err
		}
	}
	return nil
}

func (a Agent) files(topics []Topic) (map[string]edit.Content, error) {
	program, err := os.ReadFile(a.Program)
	if err != nil {
		return nil, err
	}
	ns, err := a.namespace()
	if err != nil {
		return nil, err
	}
	files := map[string]edit.Content{
		a.Executable(): edit.Program(program),
		// PCP's scripts make this symbol a shell variable, so a bare name such as PATH would harm them.
		"domain.h": edit.Text(fmt.Sprintf("#define %s_DOMAIN %d\n", strings.ToUpper(a.Name), a.Domain)),
		"root":     edit.Text(string(ns.Format())),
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
		files[name] = edit.Text(string(ns.FormatPart(top)))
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
	if len(topics) > 0 {
		files["help"] = edit.Text(formatHelp(topics))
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
