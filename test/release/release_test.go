// Package release_test proves that each way of getting the project works outside its checkout.
package release_test

import (
	"debug/elf"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// A user has a pmcd, an empty folder and no network.
type user struct {
	*pcplab.PMCD
	t              *testing.T
	home, checkout string
}

func newUser(t *testing.T) user {
	t.Helper()
	t.Parallel()
	if runtime.GOOS != "linux" {
		t.Skip("releases are for Linux")
	}
	pcplab.SkipSecondRun(t) // test/install and test/packages install agents on both.
	checkout := pcplab.ModuleRoot(t)
	u := user{pcplab.Start(t, pcplab.Config{Self: true}), t, t.TempDir(), checkout}
	u.Setenv("CHECKOUT", checkout)
	u.Setenv("CGO_ENABLED", "0")
	u.run(`go -C "$CHECKOUT" mod download`)
	u.Setenv("GOGC", "400") // The compiler then spends less time on its garbage.
	u.Setenv("GOPROXY", "off")
	u.Setenv("GOSUMDB", "off")
	u.Setenv("GIT_ALLOW_PROTOCOL", "file")
	return u
}

func (u user) run(script string) string {
	u.t.Helper()
	out, err := u.Shell(u.t, u.home, script)
	if err != nil {
		u.t.Fatalf("%s\n%v\n%s", script, err, out)
	}
	return out
}

func (u user) expect(want, script string) {
	u.t.Helper()
	if out := u.run(script); !strings.Contains(out, want) {
		u.t.Errorf("%s\nwant %q in:\n%s", script, want, out)
	}
}

func (u user) expectNothing(script string) {
	u.t.Helper()
	if out := u.run(script); out != "" {
		u.t.Errorf("%s\nprinted:\n%s", script, out)
	}
}

// doMainJobs puts a new agent, and an exporter's metrics, into pmcd with the commands in bin.
func (u user) doMainJobs(bin string) {
	u.t.Helper()
	u.Setenv("BIN", bin)
	u.expect("pmdactl version v0.1.0 ", `"$BIN/pmdactl" --version`)
	u.expect(`"/etc"] value `, `"$BIN/pmdactl" new acme; "$BIN/pmdactl" install ./acme; pminfo -f acme`)
	u.WriteFile(u.t, "var/pmdas/openmetrics/config.d/shop.url", "file://"+u.WriteFile(u.t, "shop.txt", "orders 42\n")+"\n")
	u.run(`"$BIN/pmdactl" install "$BIN/pmdaopenmetrics"`)
	u.Await(u.t, "value 42", "pminfo", "-f", "openmetrics.shop.orders")
}

// TestRelease builds one release, as that is the costly part.
func TestRelease(t *testing.T) {
	u := newUser(t)
	// Another architecture, or -trimpath, would compile the standard library over again. test/packages compresses a deb.
	u.run(`DPKG_DEB_COMPRESSOR_TYPE=none ARCHES=` + runtime.GOARCH + ` GOFLAGS=-trimpath=false "$CHECKOUT/scripts/release" v0.1.0 .
		sha256sum -c SHA256SUMS
		tar -xzf pmda_*.tar.gz`)
	bin := filepath.Join(u.home, "pmda_v0.1.0_linux_"+runtime.GOARCH)
	commands := strings.Fields(u.run(`cd "$CHECKOUT/cmd"; dirname */main.go`))
	for _, name := range commands {
		program, err := elf.Open(filepath.Join(bin, name))
		pcplab.Check(t, err)
		defer program.Close()
		if program.Section(".interp") != nil {
			t.Errorf("%s is not static", name)
		}
	}
	t.Run("archive", func(t *testing.T) {
		u := newUser(t)
		u.doMainJobs(bin)
		u.expect("=> "+bin+"/src", "cat acme/go.mod")
		u.expect("ok ", "go test -C acme")
	})
	for _, m := range managers {
		t.Run("upgrade with "+m.name, func(t *testing.T) { testUpgrade(newPackageUser(t), m, u.home) })
	}
	t.Run("SELinux", func(t *testing.T) { testSELinuxScripts(newPackageUser(t), u.home) })
	t.Run("rpmlint", func(t *testing.T) { testRPMLint(newUser(t), u.home) })
	t.Run("packaging without Go", func(t *testing.T) { testPackagingWithoutGo(newPackageUser(t), u.home, bin) })
}

func TestGitURL(t *testing.T) {
	u := newUser(t)
	u.Setenv("GIT_CONFIG_GLOBAL", filepath.Join(u.home, "gitconfig"))
	u.run(`git init -q --bare pmda.git
		export GIT_DIR=$PWD/pmda.git GIT_WORK_TREE=$CHECKOUT
		git add -A
		git -c user.name=test -c user.email=test@example.com commit -qm snapshot
		git tag v0.1.0`)

	// The made-up version must stay out of the real module cache, which here only supplies the dependencies.
	u.Setenv("GOPROXY", "file://"+strings.TrimSpace(u.run("go env GOMODCACHE"))+"/cache/download")
	u.Setenv("GOMODCACHE", filepath.Join(u.home, "modules"))
	// What is in a new cache folder is compiled afresh, so that is made quick. The standard library is compiled already.
	u.Setenv("GOFLAGS", "-modcacherw -ldflags=-s '-gcflags=all=-N -l -dwarf=false' -gcflags=std=")
	u.Setenv("GOBIN", filepath.Join(u.home, "bin"))

	u.Setenv("GOPRIVATE", "github.com/pmdago/pmda")
	u.run(`git config --global url."file://$PWD/pmda.git".insteadOf https://github.com/pmdago/pmda
		go install github.com/pmdago/pmda/cmd/...@latest`)
	u.doMainJobs(filepath.Join(u.home, "bin"))
	if mod := u.run("cat acme/go.mod"); !strings.Contains(mod, "github.com/pmdago/pmda v0.1.0\n") || strings.Contains(mod, "replace") {
		t.Errorf("the new module does not simply require the release:\n%s", mod)
	}

	hello, err := os.ReadFile(filepath.Join(u.checkout, "examples/hello/main.go"))
	pcplab.Check(t, err)
	u.Setenv("SOURCE", u.WriteFile(t, "main.go", string(hello)))
	u.expect("value ", `mkdir hello; cd hello; cp "$SOURCE" .
		go mod init hello
		go get github.com/pmdago/pmda@latest
		"$BIN/pmdactl" install . --domain 300
		pminfo -f hello`)
}
