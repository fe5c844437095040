package pmns

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/internal/protocol/ident"
)

const maxName = 1024

// Options say how to resolve what a namespace file refers to.
type Options struct {
	// IncludeDirs are searched for #include files, after the including file's
	// own folder. PCP keeps <stdpmid> in $PCP_VAR_DIR/pmns. As that file is
	// only a list of domains, its absence is no error.
	IncludeDirs []string
	// Domain, unless zero, stands for any symbolic domain that no #define explains.
	Domain int
}

// Load reads a namespace file: either a complete one, or an agent's pmns file,
// which may lack the root block or be nothing but root's entries.
func Load(path string, o Options) ([]Leaf, error) {
	data, err := textfile.Head(path, maxBytes+1)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, o)
}

// Parse is Load for a file that has been read already. The leaves come depth first.
func Parse(path string, data []byte, o Options) ([]Leaf, error) {
	pre := preprocessor{includeDirs: o.IncludeDirs, macros: map[string]string{}}
	if err := pre.file(path, data); err != nil {
		return nil, err
	}
	p := parser{domain: o.Domain, blocks: map[string]*block{"": {}}, names: Set{}}
	paths, err := p.readBlocks(pre.tokens)
	// The root block goes first, as it decides the order. It need not lead to every other.
	for _, path := range append([]string{""}, paths...) {
		if err == nil {
			err = p.addLeaves(path)
		}
	}
	return p.leaves, err
}

type parser struct {
	domain int
	blocks map[string]*block // by path; root's is ""
	leaves []Leaf
	names  Set // of the leaves
}

type block struct {
	head    token // zero for a root block that is not written
	entries []entry
}

// An entry without an id names a subtree.
type entry struct {
	token
	name, id string // the name in full
}

// readBlocks returns the paths of the blocks, in order.
func (p *parser) readBlocks(tokens []token) (paths []string, err error) {
	var open *block // nil between blocks
	path := ""
	for i := 0; i < len(tokens); i++ {
		t, next := tokens[i], ""
		if i+1 < len(tokens) {
			next = tokens[i+1].text
		}
		switch hasID := strings.Contains(next, ":"); {
		case open != nil && t.text == "}":
			open, path = nil, ""
		case open != nil && next == "{":
			i = len(tokens)
		case next == "{":
			if path, err = p.newBlock(t); err != nil {
				return nil, err
			}
			open, paths = p.blocks[path], append(paths, path)
			i++
		case open == nil && !hasID:
			return nil, t.errorf("expected { or an id after %q", t.text)
		case !ident.Valid(t.text):
			return nil, t.errorf("%.80q is not a name: use a letter followed by letters, digits or _", t.text)
		default:
			e := entry{token: t, name: strings.TrimPrefix(path+"."+t.text, ".")}
			if hasID {
				e.id = next
				i++
			}
			p.blocks[path].entries = append(p.blocks[path].entries, e)
		}
	}
	if open != nil {
		return nil, open.head.errorf("the block %s lacks its }", open.head.text)
	}
	return paths, nil
}

func (p *parser) newBlock(head token) (path string, err error) {
	if head.text != "root" {
		path = strings.TrimPrefix(head.text, "root.")
	}
	switch b := p.blocks[path]; {
	case !ident.ValidPath(head.text) || len(head.text) > maxName || ident.Within(path, "root"):
		return "", head.errorf("%.80q cannot name a block", head.text)
	case b != nil && (b.head != token{} || b.entries != nil):
		return "", head.errorf("a second block for %s", head.text)
	}
	p.blocks[path] = &block{head: head}
	return path, nil
}

// addLeaves adds those of a block and of the blocks that it refers to, unless it has done so already.
func (p *parser) addLeaves(path string) error {
	b := p.blocks[path]
	if p.names.Covers(path) {
		return b.head.errorf("%s has an id, or lies below a name that has, so it cannot have names below it", path)
	}
	entries := b.entries
	b.entries = nil
	for _, e := range entries {
		if err := p.addEntry(e); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) addEntry(e entry) error {
	if e.id == "" && p.blocks[e.name] == nil {
		return e.errorf("%s has neither an id nor a block", e.name)
	} else if e.id == "" {
		return p.addLeaves(e.name)
	}
	l, err := p.leaf(e.name, e.id)
	if err := cmp.Or(err, l.check(p.names)); err != nil {
		return e.errorf("%w", err)
	}
	p.leaves = append(p.leaves, l)
	p.names.add(l.Name)
	return nil
}

func (p *parser) leaf(name, id string) (Leaf, error) {
	malformed := fmt.Errorf("%s: %.80q is neither DOMAIN:CLUSTER:ITEM nor DOMAIN:*:*", name, id)
	parts := strings.Split(id, ":")
	if len(parts) != 3 {
		return Leaf{}, malformed
	}
	if ident.Valid(parts[0]) {
		if p.domain == 0 {
			return Leaf{}, fmt.Errorf("%s: no #define gives the domain %s a number", name, parts[0])
		}
		parts[0] = strconv.Itoa(p.domain)
	}
	l := Leaf{Name: name, Dynamic: parts[1] == "*" && parts[2] == "*"}
	fields := []*int{&l.Domain, &l.Cluster, &l.Item}
	if l.Dynamic {
		fields = fields[:1]
	}
	for i, field := range fields {
		n, err := strconv.Atoi(parts[i])
		if err != nil {
			return Leaf{}, malformed
		}
		*field = n
	}
	return l, nil
}
