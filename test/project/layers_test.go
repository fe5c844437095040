package project_test

import (
	"maps"
	"slices"
	"strings"
	"testing"
)

// A group is some packages, named from the module's root. A pattern that ends
// in "/..." covers a folder and all below it.
type group struct {
	name     string
	patterns []string
}

// groups runs from the top down. A package may import its own group and those
// below it. Test support is on top, so product code can never import it.
var groups = []group{
	{"test support", []string{"test/...", "bench/...", "internal/testing/..."}},
	{"programs", []string{"cmd/...", "examples/..."}},
	{"public packages on pmda", []string{"prombridge", "otelbridge", "runtimebridge", "pmdatest"}},
	{"metrics that only the data knows", []string{"series", "internal/series/...", "internal/naming/..."}},
	{"pmcd's side of the protocol", []string{"internal/check", "internal/protocol/pmcd"}},
	{"the public API", []string{"."}},
	{"serving pmcd", []string{"internal/session", "internal/registry/..."}},
	{"collecting values", []string{"internal/collect/...", "internal/refresh/...", "internal/histogram/..."}},
	{"the agent's side of the protocol", []string{"internal/protocol/answer", "internal/protocol/publish"}},
	{"callbacks and their clients", []string{"internal/guard/..."}},
	{"saved state and its limits", []string{"internal/state/...", "internal/quota"}},
	{"the host", []string{"internal/host/..."}},
	{"the wire codec", []string{"internal/protocol/pdu", "internal/protocol/about"}},
	{"PCP's vocabulary", []string{"pcp", "internal/protocol/ident", "internal/protocol/native"}},
}

// groupOf returns the index of a package's group, or -1.
func groupOf(pkg string) int {
	return slices.IndexFunc(groups, func(g group) bool {
		return slices.ContainsFunc(g.patterns, func(pattern string) bool {
			folder, below := strings.CutSuffix(pattern, "/...")
			return pkg == folder || below && strings.HasPrefix(pkg, folder+"/")
		})
	})
}

// importsOf returns, for each package of the module, the module's packages in
// one of its lists: "Imports" or "Deps". Test files do not count.
func importsOf(t *testing.T, list string) map[string][]string {
	t.Helper()
	all := map[string][]string{}
	for line := range strings.Lines(goCommand(t, "list", "-f", `{{.ImportPath}} {{join .`+list+` " "}}`, "./...")) {
		var own []string
		for _, path := range strings.Fields(line) {
			if path == module {
				own = append(own, ".")
			} else if pkg, ok := strings.CutPrefix(path, module+"/"); ok {
				own = append(own, pkg)
			}
		}
		all[own[0]] = own[1:]
	}
	if len(all["."]) == 0 {
		t.Fatal("go list gave no imports for the root package")
	}
	return all
}

func TestImportsRunOneWay(t *testing.T) {
	for _, system := range []string{"linux", "darwin"} {
		t.Setenv("GOOS", system)
		for pkg, imports := range importsOf(t, "Imports") {
			from := groupOf(pkg)
			if from < 0 {
				t.Errorf("%s is in no group: add it to the table in test/project/layers_test.go, and to docs/architecture.md", pkg)
			}
			for _, imported := range imports {
				if to := groupOf(imported); 0 <= to && to < from {
					t.Errorf("on %s, %s (%s) imports %s (%s), which is above it", system, pkg, groups[from].name, imported, groups[to].name)
				}
			}
		}
	}
}

func TestWhatOneCommandUsesLivesWithIt(t *testing.T) {
	users := map[string]map[string]bool{}
	for pkg, deps := range importsOf(t, "Deps") {
		if strings.HasPrefix(pkg, "internal/") {
			continue
		}
		if rest, ok := strings.CutPrefix(pkg, "cmd/"); ok {
			command, _, _ := strings.Cut(rest, "/")
			pkg = "cmd/" + command
		}
		for _, dep := range deps {
			if users[dep] == nil {
				users[dep] = map[string]bool{}
			}
			users[dep][pkg] = true
		}
	}
	for pkg, set := range users {
		if list := slices.Collect(maps.Keys(set)); strings.HasPrefix(pkg, "internal/") && len(list) == 1 && strings.HasPrefix(list[0], "cmd/") {
			t.Errorf("only %s uses %s: move it to %s/internal", list[0], pkg, list[0])
		}
	}
}
