package features

import (
	"debug/elf"
	"go/ast"
	"go/parser"
	"go/token"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

func portingGuide(t *testing.T) string {
	t.Helper()
	text, err := os.ReadFile("../../docs/porting.md")
	must(t, err)
	return string(text)
}

func TestPortingGuideHasEveryCFunction(t *testing.T) {
	t.Parallel()
	installed := pcplab.Need(t)
	path, err := installed.Library("libpcp_pmda.so")
	pcplab.Check(t, err)
	library, err := elf.Open(path)
	must(t, err)
	defer library.Close()
	symbols, err := library.DynamicSymbols()
	must(t, err)
	header, err := os.ReadFile(filepath.Join(installed.Get("PCP_INC_DIR"), "pmda.h"))
	must(t, err)

	public := map[string]bool{}
	for _, s := range symbols {
		if s.Section != elf.SHN_UNDEF && elf.ST_TYPE(s.Info) == elf.STT_FUNC && strings.HasPrefix(s.Name, "pmda") {
			public[s.Name] = true
		}
	}
	for _, match := range regexp.MustCompile(`(?m)^PMDA_CALL extern [^(]*?(\w+)\(`).FindAllSubmatch(header, -1) {
		public[string(match[1])] = true
	}
	if len(public) < 100 {
		t.Fatalf("found only %d functions", len(public))
	}

	var firstColumn strings.Builder
	for _, row := range regexp.MustCompile(`(?m)^\|([^|]*)\| \S`).FindAllStringSubmatch(portingGuide(t), -1) {
		firstColumn.WriteString(row[1])
	}
	complain := t.Errorf
	if !strings.Contains(portingGuide(t), "libpcp_pmda "+installed.Get("PCP_VERSION")) {
		complain = t.Logf // the guide makes no claim about this release
	}
	for name := range public {
		if !strings.Contains(firstColumn.String(), "`"+name+"`") {
			complain("the guide has no row for %s", name)
		}
	}
}

func TestPortingGuideNamesOnlyWhatExists(t *testing.T) {
	t.Parallel()
	names := declaredNames(t, "../..", "")
	for name := range declaredNames(t, "../../pcp", "pcp.") {
		names[name] = true
	}
	names["Collect"] = true // of both Group and Table
	mentions := regexp.MustCompile("`((?:pcp\\.)?[A-Z][a-zA-Z.]*)`").FindAllStringSubmatch(portingGuide(t), -1)
	if len(mentions) < 100 {
		t.Fatalf("found only %d Go names", len(mentions))
	}
	for _, mention := range mentions {
		if !names[mention[1]] {
			t.Errorf("the guide names %s, which does not exist", mention[1])
		}
	}
}

// declaredNames returns a package's top-level names, and its methods and fields as Type.Name.
func declaredNames(t *testing.T, dir, prefix string) map[string]bool {
	t.Helper()
	paths, err := filepath.Glob(filepath.Join(dir, "*.go"))
	must(t, err)
	names := map[string]bool{}
	add := func(owner string, idents ...*ast.Ident) {
		for _, ident := range idents {
			names[prefix+owner+ident.Name] = true
		}
	}
	for _, path := range paths {
		if strings.HasSuffix(path, "_test.go") {
			continue
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		must(t, err)
		ast.Inspect(file, func(node ast.Node) bool {
			switch node := node.(type) {
			case *ast.FuncDecl:
				add(receiverOf(node), node.Name)
				return false
			case *ast.ValueSpec:
				add("", node.Names...)
			case *ast.TypeSpec:
				add("", node.Name)
				for inner := range ast.Preorder(node.Type) {
					if field, ok := inner.(*ast.Field); ok {
						add(node.Name.Name+".", field.Names...)
					}
				}
			}
			return true
		})
	}
	return names
}

// receiverOf returns "T." for a method of T or *T, and "" for a function.
func receiverOf(f *ast.FuncDecl) string {
	if f.Recv != nil {
		for node := range ast.Preorder(f.Recv.List[0].Type) {
			if ident, ok := node.(*ast.Ident); ok {
				return ident.Name + "."
			}
		}
	}
	return ""
}
