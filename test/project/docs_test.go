package project_test

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func pages(t *testing.T) []string {
	t.Helper()
	docs, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	if err != nil || len(docs) == 0 {
		t.Fatalf("no docs: %v", err)
	}
	return append(docs, filepath.Join(root, "README.md"), filepath.Join(root, "CONTRIBUTING.md"), filepath.Join(root, "CHANGELOG.md"))
}

// tokens drops the layout, which differs between a file and an excerpt.
func tokens(code string) string { return strings.Join(strings.Fields(code), " ") }

// A sample is a whole program, which is compiled here, or an excerpt from a file
// that go test compiles.
func TestGoSamplesCompile(t *testing.T) {
	const eachFile = `{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}` +
		`{{range .TestGoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{range .XTestGoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}`
	var compiled []string
	for path := range strings.Lines(goCommand(t, "list", "-f", eachFile, "./...") + goCommand(t, "list", "-C", "examples/postgres", "-find", "-f", eachFile, "./...")) {
		if path = strings.TrimSpace(path); path != "" {
			compiled = append(compiled, tokens(read(t, path)))
		}
	}
	samples := 0
	for _, page := range pages(t) {
		for _, match := range regexp.MustCompile("(?s)```go\n(.*?)```").FindAllStringSubmatch(read(t, page), -1) {
			samples++
			sample, wanted := match[1], tokens(match[1])
			switch {
			case slices.ContainsFunc(compiled, func(file string) bool { return strings.Contains(file, wanted) }):
			case strings.HasPrefix(sample, "package "):
				file := filepath.Join(t.TempDir(), "sample.go")
				if err := os.WriteFile(file, []byte(sample), 0o600); err != nil {
					t.Fatal(err)
				}
				goCommand(t, "vet", file)
			default:
				t.Errorf("%s: this sample is in no compiled file:\n%s", page, sample)
			}
		}
	}
	if samples == 0 {
		t.Error("found no samples")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	link, notInAnchor := regexp.MustCompile(`\]\(([^):#]*)(?:#([^)]*))?\)`), regexp.MustCompile(`[^\w -]`)
	fenced := regexp.MustCompile("(?s)```.*?```|`[^`\n]*`")
	for _, page := range pages(t) {
		for _, match := range link.FindAllStringSubmatch(fenced.ReplaceAllString(read(t, page), "code"), -1) {
			target, anchor := page, match[2]
			if match[1] != "" {
				target = filepath.Join(filepath.Dir(page), match[1])
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", page, err)
				continue
			}
			if anchor != "" && !slices.ContainsFunc(strings.Split(read(t, target), "\n"), func(line string) bool {
				title := strings.TrimSpace(notInAnchor.ReplaceAllString(strings.ToLower(line), ""))
				return strings.HasPrefix(line, "#") && strings.ReplaceAll(title, " ", "-") == anchor
			}) {
				t.Errorf("%s: %s has no heading #%s", page, target, anchor)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	readme := read(t, filepath.Join(root, "README.md"))
	for _, page := range pages(t) {
		if name, _ := filepath.Rel(root, page); name != "README.md" && !strings.Contains(readme, "]("+name+")") {
			t.Errorf("the README does not link to %s", name)
		}
	}
}
