package install_test

import (
	"path/filepath"
	"regexp"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// asUser prepares a shell with pmdactl on its PATH and no network, and returns an empty folder to work in.
func (s *site) asUser() string {
	s.t.Helper()
	s.putOnPath("pmdactl", "exec "+s.pmdactl+` "$@"`)
	s.Setenv("GOPROXY", "off")
	s.Setenv("CGO_ENABLED", "0") // shares the build cache with the other agents
	return s.t.TempDir()
}

func TestThreeCommands(t *testing.T) {
	s := newSite(t)
	dir := s.asUser()
	s.shell(dir, "pmdactl new acme")
	s.has(s.shell(dir, "pmdactl run ./acme"), "acme.uptime", "acme.folder.files")
	s.shell(dir, "pmdactl install ./acme")
	s.has(s.Output(t, "pminfo", "-f", "acme.folder.files"), `"/etc"] value `)
}

func TestNew(t *testing.T) {
	s := newSite(t)
	dir := s.asUser()
	root := pcplab.ModuleRoot(t)
	domain := func(folder string) string {
		s.ok("new", filepath.Join(dir, folder, "shop"), "--lib", root)
		return regexp.MustCompile(`Domain: (\d+)`).FindStringSubmatch(s.read(filepath.Join(dir, folder, "shop/main.go")))[1]
	}
	first := domain("a")
	s.WriteFile(t, "var/pmns/stdpmid.local", "\ufeffMINE\t"+first+" \r\n")
	second := domain("b")
	s.ok("install", s.acme, "--domain", second)
	if third := domain("c c"); first == second || third == first || third == second {
		t.Errorf("got the domains %s, %s and %s, though each was taken in turn", first, second, third)
	}
	if unformatted := s.shell(dir+"/c c/shop", `"$(go env GOROOT)/bin/gofmt" -l .`); unformatted != "" {
		t.Errorf("gofmt would change %s", unformatted)
	}
	s.fails("exists already", "new", dir+"/a/shop")
	s.has(s.ok("new", dir+"/pmcd", "--domain", second), "belongs to acme", "already has an agent named pmcd")
}
