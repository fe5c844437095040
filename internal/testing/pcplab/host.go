package pcplab

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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

// RPM returns the start of an rpm command that keeps its database in root. To install
// there, add --prefix root/usr. The scripts of packages keep the caller's PATH.
func (tr *Tree) RPM(t testing.TB, root string) string {
	t.Helper()
	rpm := NeedPrograms(t, "rpm")
	return fmt.Sprintf(`env LD_LIBRARY_PATH="%s:$LD_LIBRARY_PATH" RPM_CONFIGDIR=%s/usr/lib/rpm %s --dbpath %s/rpmdb --noplugins `+
		`--define '_tmppath %s' --define "_install_script_path $PATH"`,
		strings.Join(multiarchDirs(rpm.Dir), ":"), rpm.Dir, rpm.Path("rpm"), root, tr.Path("tmp"))
}

// PutOnPath writes a script in the tree's bin, which it puts first on PATH and returns.
func (tr *Tree) PutOnPath(t testing.TB, name, commands string) string {
	t.Helper()
	tr.WriteScript(t, "bin/"+name, commands)
	tr.mu.Lock()
	defer tr.mu.Unlock()
	tr.env = append(tr.env, prependPath(tr.env, "PATH", []string{tr.Path("bin")}))
	return tr.Path("bin")
}

// AllowStockScripts lets PCP's shell scripts run in the tree. Their pmsignal
// would signal every pmcd on the host, so the tree's signals only this one.
func (d *PMCD) AllowStockScripts(t testing.TB) {
	t.Helper()
	d.PutOnPath(t, "pmsleep", "exec sleep 0.05")
	bin := d.PutOnPath(t, "pmsignal", fmt.Sprintf(`case "$*" in *HUP*) kill -HUP %d;; esac`, d.PID()))
	tools, err := filepath.Glob(d.PCP.Get("PCP_BINADM_DIR") + "/*")
	Check(t, err)
	for _, tool := range tools {
		if err := os.Symlink(tool, filepath.Join(bin, filepath.Base(tool))); !errors.Is(err, fs.ErrExist) {
			Check(t, err)
		}
	}
	Check(t, os.Symlink(d.PCP.Get("PCP_ETC_DIR")+"/pcp.env", d.Path("etc/pcp.env")))
	for name, value := range map[string]string{"PCP_DIR": d.Dir, "PCP_BINADM_DIR": bin, "PCPQA_SYSTEMD": "no", "PCP_SYSLOG_PROG": "true"} {
		d.Setenv(name, value)
	}
	if got := d.Output(t, "sh", "-c", `. "$PCP_DIR/etc/pcp.env"; command -v pmsignal`); got != bin+"/pmsignal\n" {
		t.Fatalf("PCP's scripts would run %s", got)
	}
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
