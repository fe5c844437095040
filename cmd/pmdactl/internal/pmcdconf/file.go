// Package pmcdconf reads pmcd.conf, and edits its agent lines while keeping every other byte.
package pmcdconf

import (
	"fmt"
	"strings"
)

// A File is the text of a pmcd.conf.
type File struct {
	path, text string
	agents     []agentLine
	access     int // where the [access] section starts, or the length of text
}

// An agentLine is an entry and its place in the text, less the final line ending.
type agentLine struct {
	Entry
	start, end int
}

// Parse reads the agent lines of a pmcd.conf. The path is for error messages.
func Parse(path, text string) (*File, error) {
	if strings.Contains(text, "\r") && !strings.Contains(text, "\n") {
		return nil, fmt.Errorf("%s ends its lines with CR alone, so pmcd reads it as one line; save it with LF", path)
	}
	f := &File{path: path, text: text, access: len(text)}
	start := len(text) - len(strings.TrimPrefix(text, "\ufeff")) // The text is not decoded, as edits must keep every other byte.
	for start < len(text) {
		end, next := lineEnd(text, start)
		words, err := splitWords(strings.ReplaceAll(text[start:end], "\\\n", " "))
		if len(words) > 0 && strings.HasPrefix(words[0], "[") {
			f.access = start
			break
		}
		if len(words) > 0 {
			var e Entry
			e, err = parseEntry(words)
			f.agents = append(f.agents, agentLine{e, start, end})
		}
		if strings.Contains(text[start:end], "\x00") {
			return nil, fmt.Errorf("%s holds a NUL byte; save it as ASCII or UTF-8", path)
		}
		if err != nil {
			return nil, fmt.Errorf("%s:%d: %w", path, 1+strings.Count(text[:start], "\n"), err)
		}
		start = next
	}
	return f, nil
}

// lineEnd returns where the text of a line ends and where the next one starts.
// As in pmcd, a final backslash continues any line, even a comment.
func lineEnd(text string, start int) (end, next int) {
	next = start
	for line := range strings.Lines(text[start:]) {
		if next += len(line); !strings.HasSuffix(line, "\\\n") {
			return next - len(line) + len(trimLineEnding(line)), next
		}
	}
	return next, next
}

func trimLineEnding(s string) string {
	if rest, ok := strings.CutSuffix(s, "\n"); ok {
		return strings.TrimSuffix(rest, "\r")
	}
	return s
}

// String returns the whole text.
func (f *File) String() string { return f.text }

// Entries returns the agents in order.
func (f *File) Entries() []Entry {
	entries := make([]Entry, len(f.agents))
	for i, a := range f.agents {
		entries[i] = a.Entry
	}
	return entries
}

func (f *File) find(name string) (agentLine, bool) {
	for _, a := range f.agents {
		if a.Name == name {
			return a, true
		}
	}
	return agentLine{}, false
}

// Lookup returns the first agent of that name.
func (f *File) Lookup(name string) (Entry, bool) {
	a, ok := f.find(name)
	return a.Entry, ok
}

// Line returns the named agent's line just as it is written, or "".
func (f *File) Line(name string) string {
	a, _ := f.find(name)
	return f.text[a.start:a.end]
}

// With returns the text with line in the place of the named agent's, or else after the last agent. An empty line is [File.Without].
func (f *File) With(name, line string) (string, error) {
	if line == "" {
		return f.Without(name), nil
	}
	a, ok := f.find(name)
	text := f.text[:a.start] + line + f.text[a.end:]
	if !ok {
		text = f.insert(line)
	}
	edited, err := Parse(f.path, text)
	if err == nil && edited.Line(name) != line {
		err = fmt.Errorf("%s: cannot add a line for %s; does the line before it end in a backslash?", f.path, name)
	}
	return text, err
}

// insert keeps the file's kind of line ending, and its lack of a final one, so that Without is its exact inverse.
func (f *File) insert(line string) string {
	ending := "\n"
	if strings.Contains(f.text, "\r\n") {
		ending = "\r\n"
	}
	at := f.access
	if len(f.agents) > 0 {
		_, at = lineEnd(f.text, f.agents[len(f.agents)-1].start)
	}
	before, after := f.text[:at], f.text[at:]
	if strings.TrimPrefix(before, "\ufeff") == "" || strings.HasSuffix(before, "\n") {
		return before + line + ending + after
	}
	if strings.HasSuffix(before, "\r") {
		ending = "\r\n" // Otherwise Without would take that CR for a part of our line ending.
	}
	return before + ending + line
}

// Without returns the text without the named agent's line.
func (f *File) Without(name string) string {
	a, ok := f.find(name)
	if !ok {
		return f.text
	}
	before := f.text[:a.start]
	end, next := lineEnd(f.text, a.start)
	if end == next {
		before = trimLineEnding(before)
	}
	return before + f.text[next:]
}
