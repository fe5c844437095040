package pcplab

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"
)

// WriteExecutable is [os.WriteFile] for a program that will be run. It makes the folder too.
func WriteExecutable(path, content string, mode os.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	// A process forked while a program is open for writing would make it "busy".
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	if err := os.WriteFile(path, []byte(content), mode); err != nil {
		return err
	}
	return os.Chmod(path, mode)
}

// WriteProgram writes a file in the tree that any user can run, and returns its path.
func (tr *Tree) WriteProgram(t testing.TB, name, content string) string {
	t.Helper()
	Check(t, WriteExecutable(tr.Path(name), content, 0o755))
	return tr.Path(name)
}

// WriteScript is [Tree.WriteProgram] for a shell script.
func (tr *Tree) WriteScript(t testing.TB, name, commands string) string {
	t.Helper()
	return tr.WriteProgram(t, name, "#!/bin/sh\n"+commands+"\n")
}

// Dpkg returns the start of a dpkg command that keeps to root, a folder of the
// tree in which PCP counts as installed.
func (tr *Tree) Dpkg(t testing.TB, root string) string {
	t.Helper()
	database, err := filepath.Rel(tr.Dir, filepath.Join(root, "var/lib/dpkg"))
	Check(t, err)
	tr.WriteFile(t, database+"/status", "Package: pcp\nStatus: install ok installed\nVersion: 6\nArchitecture: all\nMaintainer: test\nDescription: test\n")
	tr.WriteFile(t, database+"/info/pcp.list", "/.\n")
	return NeedTool(t, "dpkg") + " --root " + root + " --log " + tr.Path("log/dpkg") + " --force-script-chrootless,not-root,bad-path,unsafe-io"
}

// StartPrimaryLogger starts the host's own pmlogger, on a configuration that pmlogconf maintains.
func (d *PMCD) StartPrimaryLogger(t testing.TB) *Logger {
	t.Helper()
	d.WriteFile(t, "var/config/pmlogconf/pmcd", "#pmlogconf-setup 2.0\nident\tpmcd\nforce\tinclude\ndelta\t1 sec\n\tpmcd.pid\n")
	config := d.Path("var/config/pmlogger/config.default")
	d.Output(t, "pmlogconf", "-c", "-q", "-h", d.Host(), config)
	Check(t, os.Chown(config, d.UID(), -1))
	return d.StartLogger(t, LoggerConfig{File: config, Options: []string{"-P"}})
}
