package pmns

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
)

// Format returns a complete namespace file for leaves that pass [Check]. It needs no
// preprocessing. The layout is that of PCP's own tools, some of which read it line by line.
func Format(leaves []Leaf) string {
	var b strings.Builder
	formatBlock(&b, "", leaves)
	return b.String()
}

// FormatPart is Format for what lies at or below one top-level name, which is the unit that PCP's Install merges.
func FormatPart(leaves []Leaf, top string) string {
	return Format(slices.DeleteFunc(slices.Clone(leaves), func(l Leaf) bool { return l.Top() != top }))
}

// formatBlock writes the block of the leaves, whose names all begin with prefix, and then the blocks below it.
func formatBlock(b *strings.Builder, prefix string, leaves []Leaf) {
	fmt.Fprintf(b, "%s {\n", cmp.Or(strings.TrimSuffix(prefix, "."), "root"))
	var subtrees []string
	below := map[string][]Leaf{}
	for _, l := range leaves {
		child, _, isSubtree := strings.Cut(l.Name[len(prefix):], ".")
		if !isSubtree {
			fmt.Fprintf(b, "\t%s\t%s\n", child, l.ID())
		} else if below[child] = append(below[child], l); len(below[child]) == 1 {
			fmt.Fprintf(b, "\t%s\n", child)
			subtrees = append(subtrees, child)
		}
	}
	b.WriteString("}\n")
	for _, child := range subtrees {
		b.WriteByte('\n')
		formatBlock(b, prefix+child+".", below[child])
	}
}

var upToEndOfRoot = regexp.MustCompile(`(?m)^\s*root\s*\{[^}]*`)

// Patch returns the text of a complete namespace file, changed to hold the leaves. It
// keeps comments and layout wherever the top-level names that change are new,
// or laid out as [Format] does. Otherwise it is Format.
func Patch(path, text string, leaves []Leaf, o Options) string {
	old, _ := Parse(path, []byte(text), o) // If that fails, so does the check below.
	for _, top := range Tops(slices.Concat(old, leaves)) {
		oldEntry, oldBlocks := split(old, top)
		entry, blocks := split(leaves, top)
		if root := upToEndOfRoot.FindStringIndex(text); root != nil {
			text = text[:root[0]] + replaceOrAppend(text[root[0]:root[1]], oldEntry, entry) + text[root[1]:]
		}
		text = replaceOrAppend(text, oldBlocks, blocks)
	}
	// The edit knows nothing of comments or macros, so it counts only if it reads back right.
	if patched, err := Parse(path, []byte(text), o); err != nil || !Same(patched, leaves) {
		return Format(leaves)
	}
	return text
}

// split returns a top-level name's line of the root block, and its own blocks.
func split(leaves []Leaf, top string) (entry, blocks string) {
	entry, blocks, _ = strings.Cut(strings.TrimPrefix(FormatPart(leaves, top), "root {\n"), "}\n")
	return entry, blocks
}

func replaceOrAppend(text, old, replacement string) string {
	if old == "" {
		return text + replacement
	}
	return strings.Replace(text, old, replacement, 1)
}
