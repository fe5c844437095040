package pmns

import (
	"regexp"
	"slices"
	"strings"
)

var upToEndOfRoot = regexp.MustCompile(`(?m)^\s*root\s*\{[^}]*`)

// Patch returns the text of a complete namespace file, changed to hold ns. It
// keeps comments and layout wherever the top-level names that change are new,
// or laid out as [Namespace.Format] does. Otherwise it is Format.
func (ns *Namespace) Patch(path string, original []byte, o Options) []byte {
	old, err := Parse(path, original, o)
	if err != nil {
		return ns.Format()
	}
	text := string(original)
	for _, top := range Tops(slices.Concat(old.Leaves(), ns.Leaves())) {
		oldEntry, oldBlocks := old.split(top)
		entry, blocks := ns.split(top)
		if root := upToEndOfRoot.FindStringIndex(text); root != nil {
			text = text[:root[0]] + replaceOrAppend(text[root[0]:root[1]], oldEntry, entry) + text[root[1]:]
		}
		text = replaceOrAppend(text, oldBlocks, blocks)
	}
	// The edit knows nothing of comments or macros, so it counts only if it reads back right.
	patched, err := Parse(path, []byte(text), o)
	if err != nil || !slices.Equal(patched.Leaves(), ns.Leaves()) {
		return ns.Format()
	}
	return []byte(text)
}

// split returns a top-level name's line of the root block, and its own blocks.
func (ns *Namespace) split(top string) (entry, blocks string) {
	entry, blocks, _ = strings.Cut(strings.TrimPrefix(string(ns.FormatPart(top)), "root {\n"), "}\n")
	return entry, blocks
}

func replaceOrAppend(text, old, replacement string) string {
	if old == "" {
		return text + replacement
	}
	return strings.Replace(text, old, replacement, 1)
}
