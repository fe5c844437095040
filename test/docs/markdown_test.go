package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/testing/pcplab"
)

const checkout = "../.."

// A page is the text of the README or of a file in docs/.
type page string

// readPages returns every page, by its file's name.
func readPages(t *testing.T) map[string]page {
	t.Helper()
	paths, err := filepath.Glob(checkout + "/docs/*.md")
	pcplab.Check(t, err)
	pages := map[string]page{}
	for _, path := range append(paths, checkout+"/README.md") {
		text, err := os.ReadFile(path)
		pcplab.Check(t, err)
		pages[filepath.Base(path)] = page(text)
	}
	return pages
}

var (
	fence    = regexp.MustCompile("(?s)```(\\w*)\n(.*?)```")
	codeSpan = regexp.MustCompile("`([^`]+)`")
)

// blockLines returns the lines of the page's fenced blocks, in two parts. The shell's
// are those of sh blocks, and those that follow the prompt in console blocks.
func (p page) blockLines() (shell, others []string) {
	for _, block := range fence.FindAllStringSubmatch(string(p), -1) {
		for line := range strings.Lines(block[2]) {
			command, prompted := strings.CutPrefix(line, "$ ")
			if block[1] == "sh" || block[1] == "console" && prompted {
				shell = append(shell, command)
			} else {
				others = append(others, line)
			}
		}
	}
	return shell, others
}

// firstBlock returns the text of the page's first block in a language, or "".
func (p page) firstBlock(language string) string {
	for _, block := range fence.FindAllStringSubmatch(string(p), -1) {
		if block[1] == language {
			return block[2]
		}
	}
	return ""
}

// script returns the page's shell commands, without those in notRun.
func (p page) script() string {
	var script strings.Builder
	shell, _ := p.blockLines()
	for _, line := range shell {
		if exemption(line) == "" {
			script.WriteString(line)
		}
	}
	return script.String()
}

// codeSpans returns the code that stands in the page's sentences and tables.
func (p page) codeSpans() (spans []string) {
	for _, match := range codeSpan.FindAllStringSubmatch(fence.ReplaceAllString(string(p), ""), -1) {
		spans = append(spans, match[1])
	}
	return spans
}
