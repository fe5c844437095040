package compat

import (
	"go/ast"
	"go/doc"
	"go/parser"
	"go/token"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/testing/pcplab"
)

// publicPackages returns the documentation of each package that api/ has a record of.
func publicPackages(t *testing.T) (packages []*doc.Package) {
	t.Helper()
	root := sourceRoot(t)
	records, _ := filepath.Glob(filepath.Join(root, "api", "*.export"))
	for _, record := range records {
		dir := strings.TrimSuffix(filepath.Base(record), ".export")
		if dir == "pmda" {
			dir = "."
		}
		paths, _ := filepath.Glob(filepath.Join(root, dir, "*.go"))
		var files []*ast.File
		positions := token.NewFileSet()
		for _, path := range paths {
			file, err := parser.ParseFile(positions, path, nil, parser.ParseComments)
			pcplab.Check(t, err)
			files = append(files, file)
		}
		p, err := doc.NewFromFiles(positions, files, dir)
		pcplab.Check(t, err)
		packages = append(packages, p)
	}
	if len(packages) == 0 {
		t.Fatal("api/ has no records")
	}
	return packages
}

// The linter wants a comment on each exported name, but does not look at fields.
func TestNewFieldsHaveComments(t *testing.T) {
	t.Parallel()
	var bare []string
	for _, p := range publicPackages(t) {
		for _, typ := range p.Types {
			fields, ok := typ.Decl.Specs[0].(*ast.TypeSpec).Type.(*ast.StructType)
			if !ok {
				continue
			}
			comments := typ.Doc // One comment may cover the fields after it, by naming them.
			for _, field := range fields.Fields.List {
				own := field.Doc.Text() + field.Comment.Text()
				comments += own
				for _, name := range field.Names {
					if own == "" && !regexp.MustCompile(`\b`+name.Name+`\b`).MatchString(comments) {
						bare = append(bare, p.Name+"."+typ.Name+"."+name.Name)
					}
				}
			}
		}
	}
	wantNoNew(t, "bare-fields.txt", bare, "has no comment")
}

func TestNewTypesHaveExamples(t *testing.T) {
	t.Parallel()
	var bare []string
	for _, p := range publicPackages(t) {
		for _, typ := range p.Types {
			if len(typ.Examples) == 0 {
				bare = append(bare, p.Name+"."+typ.Name)
			}
		}
	}
	wantNoNew(t, "bare-types.txt", bare, "has no Example")
}

// wantNoNew fails for each name that is not in the release's list as well.
func wantNoNew(t *testing.T, list string, names []string, fault string) {
	t.Helper()
	excused := strings.Fields(recorded(t, release1, list, joinLines(names)))
	for _, name := range names {
		if !slices.Contains(excused, name) {
			t.Errorf("%s %s", name, fault)
		}
	}
}

// These are defined as internal types, whose exported fields would become public.
func TestOpaqueTypesExportNothing(t *testing.T) {
	for _, typ := range []reflect.Type{reflect.TypeFor[pmda.Client](), reflect.TypeFor[pmda.Fetch](), reflect.TypeFor[pmda.Values]()} {
		for _, field := range reflect.VisibleFields(typ) {
			if field.IsExported() {
				t.Errorf("%v exports the field %s", typ, field.Name)
			}
		}
	}
}
