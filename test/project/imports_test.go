// Package project_test holds the repository to its own rules.
package project_test

import (
	"os/exec"
	"strings"
	"testing"
)

const (
	module = "github.com/pmdago/pmda"
	root   = "../.."
)

func goCommand(t *testing.T, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), "go", args...)
	cmd.Dir = root
	var problems strings.Builder
	cmd.Stderr = &problems
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go %s: %v\n%s", strings.Join(args, " "), err, &problems)
	}
	return string(out)
}

func TestCoreImportsOnlyTheStandardLibraryAndSys(t *testing.T) {
	for _, system := range []string{"linux", "darwin"} {
		t.Setenv("GOOS", system)
		modules := goCommand(t, "list", "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", ".", "./pcp", "./pmdatest", "./series", "./runtimebridge")
		if !strings.Contains(modules, module) {
			t.Fatalf("go list did not name this module:\n%s", modules)
		}
		for _, path := range strings.Fields(modules) {
			if path != module && path != "golang.org/x/sys" {
				t.Errorf("on %s the core depends on %s", system, path)
			}
		}
	}
}

func TestAnAgentLinksNoServerOrTestCode(t *testing.T) {
	for _, path := range strings.Fields(goCommand(t, "list", "-deps", ".")) {
		if path == "net/http" || path == "testing" {
			t.Errorf("package pmda depends on %s", path)
		}
	}
}

func TestNoDatabaseDriverIsInTheModuleGraph(t *testing.T) {
	if requirements := goCommand(t, "mod", "edit", "-print"); strings.Contains(requirements, "jackc/pgx") {
		t.Error("go.mod requires the driver of examples/postgres")
	}
}

func TestNoCgo(t *testing.T) {
	t.Setenv("CGO_ENABLED", "1")
	if users := strings.Fields(goCommand(t, "list", "-f", "{{if .CgoFiles}}{{.ImportPath}}{{end}}", "./...")); len(users) > 0 {
		t.Errorf("these packages use cgo: %v", users)
	}
}
