package pmns

import (
	"fmt"
	"strconv"
	"strings"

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
func Load(path string, o Options) (*Namespace, error) {
	data, err := readFile(path)
	if err != nil {
		return nil, err
	}
	return Parse(path, data, o)
}

// Parse is Load for a file that has been read already.
func Parse(path string, data []byte, o Options) (*Namespace, error) {
	pre := preprocessor{includeDirs: o.IncludeDirs, macros: map[string]string{}}
	if err := pre.file(path, data); err != nil {
		return nil, err
	}
	p := parser{tokens: pre.tokens, domain: o.Domain, blocks: map[string]*block{}}
	if err := p.readBlocks(); err != nil {
		return nil, err
	}
	// The root block goes first, as it decides the order. For a block that it does not lead to, the subtrees above are made.
	for _, b := range append([]*block{p.blocks[""]}, p.order...) {
		if b != nil && !b.attached {
			if err := p.attach(b); err != nil {
				return nil, err
			}
		}
	}
	return &p.ns, nil
}

type parser struct {
	tokens []token
	domain int
	blocks map[string]*block // by path; root's is ""
	order  []*block
	ns     Namespace
}

type block struct {
	path     string
	at       token
	entries  []entry
	attached bool
}

// An entry without an id names a subtree.
type entry struct {
	name token
	id   string
}

func (p *parser) peek(ahead int) string {
	if ahead >= len(p.tokens) {
		return ""
	}
	return p.tokens[ahead].text
}

func (p *parser) next() token {
	t := p.tokens[0]
	p.tokens = p.tokens[1:]
	return t
}

func (p *parser) readBlocks() error {
	for len(p.tokens) > 0 {
		var err error
		switch {
		case p.peek(1) == "{":
			err = p.readBlock()
		case strings.Contains(p.peek(1), ":"):
			err = p.readEntry(p.block("", p.tokens[0]))
		default:
			err = p.tokens[0].errorf("expected { or an id after %q", p.peek(0))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) block(path string, at token) *block {
	if p.blocks[path] == nil {
		p.blocks[path] = &block{path: path, at: at}
		p.order = append(p.order, p.blocks[path])
	}
	return p.blocks[path]
}

func (p *parser) readBlock() error {
	head := p.next()
	p.next()
	if !ident.ValidPath(head.text) || len(head.text) > maxName {
		return head.errorf("%.80q cannot name a block", head.text)
	}
	path := strings.TrimPrefix(head.text, "root.")
	if head.text == "root" {
		path = ""
	} else if path == "root" || strings.HasPrefix(path, "root.") {
		return head.errorf("a subtree cannot be named root")
	}
	if p.blocks[path] != nil {
		return head.errorf("a second block for %s", head.text)
	}
	b := p.block(path, head)
	for p.peek(0) != "}" {
		if len(p.tokens) == 0 || p.peek(1) == "{" {
			return head.errorf("the block %s lacks its }", head.text)
		}
		if err := p.readEntry(b); err != nil {
			return err
		}
	}
	p.next()
	return nil
}

func (p *parser) readEntry(b *block) error {
	e := entry{name: p.next()}
	if !ident.Valid(e.name.text) {
		return e.name.errorf("%.80q is not a name: use a letter followed by letters, digits or _", e.name.text)
	}
	if strings.Contains(p.peek(0), ":") {
		e.id = p.next().text
	}
	b.entries = append(b.entries, e)
	return nil
}

// attach adds a block, and those that it refers to, to the tree.
func (p *parser) attach(b *block) error {
	b.attached = true
	if b.path != "" {
		n := &p.ns.root
		for part := range strings.SplitSeq(b.path, ".") {
			if n, _ = n.child(part); n.leaf != nil {
				return b.at.errorf("%s has an id, so it cannot have names below it", n.leaf.Name)
			}
		}
	}
	for _, e := range b.entries {
		if err := p.attachEntry(join(b.path, e.name.text), e); err != nil {
			return err
		}
	}
	return nil
}

func (p *parser) attachEntry(name string, e entry) error {
	if e.id == "" {
		switch sub := p.blocks[name]; {
		case sub == nil:
			return e.name.errorf("%s has neither an id nor a block", name)
		case sub.attached:
			return nil
		default:
			return p.attach(sub)
		}
	}
	leaf, err := p.leaf(name, e.id)
	if err == nil {
		err = p.ns.Add(leaf)
	}
	if err != nil {
		return e.name.errorf("%w", err)
	}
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
