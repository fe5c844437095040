package install_test

import (
	"os"
	"slices"
	"strings"
	"testing"
)

func TestPackageWorksWithStockScripts(t *testing.T) {
	for name, c := range map[string]struct{ flags, agentFlags, args, roots []string }{
		"dynamic":   {args: []string{"plain"}, roots: []string{"acme"}},
		"two roots": {agentFlags: []string{"-root", "extra,acme"}, args: awkwardArgs, roots: []string{"acme", "extra"}},
		"static":    {flags: []string{"--static"}, roots: []string{"acme"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t)
			s.allowStockScripts()
			dir := s.Path("var/pmdas/acme")
			s.ok(slices.Concat([]string{"package", s.acme, "-o", s.Path("var/pmdas"), "-d", "402"}, c.flags, []string{"--"}, c.agentFlags, c.args)...)

			s.shell(dir, "./Install")
			for _, root := range c.roots {
				s.has(s.Await(t, "value", "pminfo", "-mf", root+".pid"), "PMID: 402.")
			}
			s.gotArgs(c.args...)
			if name == "static" {
				s.has(s.read(s.Namespace()), "acme.process {")
				s.has(s.read(dir+"/help.pag"), "process id\x00", "# not a comment", "@ not an entry")
			}

			s.shell(dir, "./Remove")
			for _, root := range c.roots {
				s.Await(t, "Unknown metric name", "pminfo", root)
			}
			if strings.Contains(s.conf(), "acme") {
				t.Errorf("pmcd.conf is still\n%s", s.conf())
			}
		})
	}
}

func TestPackageOverwritesOnlyItsOwnFiles(t *testing.T) {
	s := newSite(t)
	command := []string{"package", s.acme, "-o", s.Path("var/pmdas")}
	s.ok(append(command, "--static")...)
	s.ok(command...)
	if _, err := os.Stat(s.Path("var/pmdas/acme/help")); err == nil {
		t.Error("the help of the earlier, static package is still there")
	}
	s.WriteFile(t, "var/pmdas/acme/Install", "# mine\n")
	s.fails("did not write", command...)

	// Nor does an install overwrite a package's.
	files := s.files()
	s.ok("install", s.acme)
	s.ok("remove", "acme")
	s.unchanged(files)
}

func TestRemovalOfTheDisplacedAgentsPackage(t *testing.T) {
	s := newSite(t)
	s.allowStockScripts()
	dir := s.Path("var/pmdas/acme")
	s.ok("package", s.acme, "-o", s.Path("var/pmdas"))
	s.shell(dir, "./Install")
	s.shell(dir, "mv Remove ../script; ln -s ../script Remove") // PCP's packages have links there.
	files := s.files()
	s.ok("install", s.acme, "--replace")
	s.ok("remove", "acme")
	s.unchanged(files)

	s.ok("install", s.acme, "--replace", "--", "kept")
	logger, pid := s.Record(t, "acme.args"), s.pid()
	s.has(s.shell(dir, "./Remove"), "pmdactl remove acme")
	if logger.AwaitRecords(t, 2, "acme.args"); s.pid() != pid {
		t.Error("the agent was disturbed")
	}
	logger.Finish(t)

	// An upgrade of the package brings its own script back.
	s.shell(dir, "ln -sf ../script Remove; ./Remove; rm pmdaacme")
	s.has(strings.Join(strings.Fields(s.ok("status")), " "), "acme 400 removed", "Something else took acme out of pmcd.conf")
	s.fails("acme is removed", "status", "acme")
	s.ok("install", s.acme)
	s.gotArgs("kept")
	s.has(s.ok("remove", "acme"), "cannot return", "pmdaacme is gone")
}

func TestFailedTrialRunSaysHowToSkipIt(t *testing.T) {
	s := newSite(t)
	command, args := []string{"package", s.acme, "-o", s.Path("out")}, []string{"--", "-note", "/path/on/the/target"}
	s.has(s.fails("/path/on/the/target: no such file", slices.Concat(command, args)...), "skip the trial with --name, --domain and --root")
	s.ok(slices.Concat(command, []string{"--name=acme", "--domain=400", "--root=acme"}, args)...)
	s.fails("empty has no metric names", append(command, "--pmns", s.WriteFile(t, "empty", ""))...)
}
