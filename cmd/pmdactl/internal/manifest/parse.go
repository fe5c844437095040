package manifest

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/mail"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/recording"
)

// A setter checks the value of one key, and stores it.
type setter func(*yaml.Node) error

func errorAt(n *yaml.Node, format string, args ...any) error {
	return fmt.Errorf("line %d: %s", n.Line, fmt.Sprintf(format, args...))
}

// parse works on YAML's nodes, which know their lines and keep a version such as 1.10 as it was typed.
func (m *Manifest) parse(data []byte) error {
	var doc, second yaml.Node
	data = textfile.Decode(data)
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	if err := decoder.Decode(&doc); errors.Is(err, io.EOF) {
		return nil
	} else if err != nil {
		return syntaxError(err, data)
	}
	if err := decoder.Decode(&second); err == nil && !isEmpty(second.Content[0]) {
		return errorAt(&second, "a manifest is one YAML document")
	} else if err != nil && !errors.Is(err, io.EOF) {
		return syntaxError(err, data)
	}
	// A later format may have other keys, so it is refused before those are.
	setFormat, top := text(new(string), checkFormat), doc.Content[0]
	for pair := range slices.Chunk(top.Content, 2) {
		if top.Kind == yaml.MappingNode && pair[0].Value == "format" && !isEmpty(pair[1]) {
			if err := setFormat(pair[1]); err != nil {
				return err
			}
		}
	}
	return mapping(map[string]setter{
		"format":      setFormat,
		"package":     text(&m.Package, CheckPackage),
		"version":     text(&m.Version, CheckVersion),
		"description": text(&m.Description, nil),
		"license":     text(&m.License, nil),
		"maintainer":  text(&m.Maintainer, checkMaintainer),
		"homepage":    text(&m.Homepage, checkHomepage),
		"config":      list(&m.Config, m.checkConfig),
		"secrets":     list(&m.Secrets, m.checkSecret),
		"args":        m.setArgs,
		"replace":     boolean(func(on bool) { m.Replace = on }),
		"record":      m.Record.set,
	})(top)
}

// syntaxError adds the line that the parser leaves out when it is the
// first, and names the usual causes that an editor does not show.
func syntaxError(err error, data []byte) error {
	problem := strings.TrimPrefix(err.Error(), "yaml: ")
	if strings.Contains(problem, "UTF-8") || strings.Contains(problem, "control characters") {
		return fmt.Errorf("%s; save it as plain text in UTF-8", problem)
	}
	if !strings.HasPrefix(problem, "line ") && !strings.Contains(problem, "anchor") {
		problem = "line 1: " + problem
	}
	if bytes.Contains(data, []byte("\n\t")) || bytes.Contains(data, []byte(":\u00a0")) {
		problem += "; the file has tabs or no-break spaces where YAML needs plain spaces"
	}
	return errors.New(problem)
}

func isEmpty(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.ShortTag() == "!!null" }

// isText reports whether n is a word or a string, of which YAML has taken no part for a comment, a tag or an anchor.
func isText(n *yaml.Node) bool {
	return n.Kind == yaml.ScalarNode && (n.Value != "" || n.Style != 0) && n.Anchor == "" && strings.HasPrefix(n.ShortTag(), "!!")
}

func mapping(keys map[string]setter) setter {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.MappingNode && !isEmpty(n) {
			return errorAt(n, "expected lines of the form key: value")
		}
		seen := map[string]bool{}
		for pair := range slices.Chunk(n.Content, 2) {
			key, value := pair[0], pair[1]
			set, known := keys[key.Value]
			switch {
			case !known:
				return errorAt(key, "there is no key %q; the keys are %s", key.Value, strings.Join(slices.Sorted(maps.Keys(keys)), ", "))
			case seen[key.Value]:
				return errorAt(key, "%s is given twice", key.Value)
			}
			if seen[key.Value] = true; !isEmpty(value) {
				if err := set(value); err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// text accepts one line of text that passes check, if there is one.
func text(to *string, check func(string) error) setter {
	return func(n *yaml.Node) error {
		value := strings.TrimSpace(n.Value)
		if !isText(n) || strings.ContainsFunc(value, unicode.IsControl) {
			return errorAt(n, "expected one line of text; put it in quotes if it has any of [ ] { } : # ! &")
		}
		if check != nil {
			if err := check(value); err != nil {
				return errorAt(n, "%v", err)
			}
		}
		*to = value
		return nil
	}
}

// list accepts a list of texts. Each is checked before it is added.
func list(to *[]string, check func(string) error) setter {
	return func(n *yaml.Node) error {
		if n.Kind != yaml.SequenceNode {
			return errorAt(n, "expected a list, such as [one, two]")
		}
		for _, item := range n.Content {
			var value string
			if err := text(&value, check)(item); err != nil {
				return err
			}
			*to = append(*to, value)
		}
		return nil
	}
}

// setArgs keeps each argument exactly, with any spaces and line breaks.
func (m *Manifest) setArgs(n *yaml.Node) error {
	if n.Kind != yaml.SequenceNode {
		return errorAt(n, "expected a list, such as [-port, 7000]")
	}
	for _, arg := range n.Content {
		if !isText(arg) {
			return errorAt(arg, "expected an argument; put it in quotes if it has any of [ ] { } : # ! &")
		}
		if err := CheckArg(arg.Value); err != nil {
			return errorAt(arg, "%v", err)
		}
		m.Args = append(m.Args, arg.Value)
	}
	return nil
}

func boolean(set func(bool)) setter {
	return func(n *yaml.Node) error {
		var on bool
		if n.Decode(&on) != nil {
			return errorAt(n, "expected true or false")
		}
		set(on)
		return nil
	}
}

func (r *Recording) set(n *yaml.Node) error {
	if n.Kind == yaml.ScalarNode {
		return boolean(func(on bool) { r.Off = !on })(n)
	}
	return mapping(map[string]setter{
		"interval": text(new(string), func(value string) (err error) {
			r.Interval, err = recording.ParseInterval(value)
			return err
		}),
		"metrics": r.setMetrics,
	})(n)
}

// setMetrics accepts names, each alone or as "name: interval".
func (r *Recording) setMetrics(n *yaml.Node) error {
	for _, item := range n.Content {
		if pair := item.Content; item.Kind == yaml.MappingNode && len(pair) == 2 {
			*item = yaml.Node{Kind: yaml.ScalarNode, Line: item.Line, Value: pair[0].Value + "=" + pair[1].Value}
		}
	}
	err := list(new([]string), func(text string) error {
		subtrees, err := recording.ParseSubtrees(text)
		r.Subtrees = append(r.Subtrees, subtrees...)
		return err
	})(n)
	if err == nil && r.IsNothing() {
		return errorAt(n, "this names only what is not recorded; add the subtree that holds the rest, or write record: false")
	}
	return err
}

func checkFormat(value string) error {
	if value != strconv.Itoa(format) {
		return fmt.Errorf("it has format %s, and this pmdactl reads format %d; upgrade pmdactl", value, format)
	}
	return nil
}

var (
	packageName = regexp.MustCompile(`^[a-z0-9][a-z0-9+.-]{1,127}$`)
	versionText = regexp.MustCompile(`^v?[0-9][0-9A-Za-z.]{0,63}(-[0-9A-Za-z][0-9A-Za-z.-]{0,63})?(\+[0-9A-Za-z.]{1,63})?$`)
	fileName    = regexp.MustCompile(`^[\w+@-][\w+@.-]*(/[\w+@-][\w+@.-]*)*$`)
)

// CheckPackage reports why name cannot name both a deb and an rpm, if it cannot.
func CheckPackage(name string) error {
	if !packageName.MatchString(name) {
		return fmt.Errorf("%q cannot name a package: use two or more lower-case letters, digits, - . and +", name)
	}
	return nil
}

// CheckVersion reports why version is none for a package, if it is not.
func CheckVersion(version string) error {
	if !versionText.MatchString(version) {
		return fmt.Errorf("%q is no version, such as 1.2.0 or 1.2.0-rc1", version)
	}
	return nil
}

func checkMaintainer(value string) error {
	if address, err := mail.ParseAddress(value); err != nil || address.Name == "" {
		return fmt.Errorf("%q is not of the form Name <name@example.com>", value)
	}
	return nil
}

func checkHomepage(value string) error {
	if u, err := url.Parse(value); err != nil || u.Host == "" || u.Scheme == "" {
		return fmt.Errorf("%q is no URL", value)
	}
	return nil
}

// CheckArg reports why a manifest cannot give arg to an agent, if it cannot.
func CheckArg(arg string) error {
	if strings.Contains(arg, "\x00") || !utf8.ValidString(arg) {
		return fmt.Errorf("the argument %q is not text", arg)
	}
	if rest := strings.ReplaceAll(arg, configDirVariable, ""); strings.Contains(rest, "${") || strings.Contains(rest, "$CONFIG_DIR") {
		return fmt.Errorf("%q: the only variable is %s", arg, configDirVariable)
	}
	return nil
}

func (m *Manifest) checkName(name string) error {
	if !fileName.MatchString(name) {
		return fmt.Errorf("%q is not a path below the manifest's folder, made of letters, digits and _ + @ . -, with no part that starts with a dot", name)
	}
	for _, other := range slices.Concat(m.Config, m.Secrets) {
		if other == name || strings.HasPrefix(other, name+"/") || strings.HasPrefix(name, other+"/") {
			return fmt.Errorf("%s is named already", other)
		}
	}
	return nil
}

func (m *Manifest) checkConfig(name string) error {
	if err := m.checkName(name); err != nil {
		return err
	}
	if info, err := os.Stat(m.Source(name)); err != nil || !info.Mode().IsRegular() {
		return fmt.Errorf("there is no file %s in %s", name, filepath.Dir(m.Path))
	}
	return m.checkDistinct(name, m.Secrets)
}

func (m *Manifest) checkSecret(name string) error {
	if err := m.checkName(name); err != nil {
		return err
	}
	if err := m.checkDistinct(name, []string{filepath.Base(m.Path)}); err != nil {
		return err
	}
	return m.checkDistinct(name, m.Config)
}

// checkDistinct keeps a secret from being packaged through a link to it.
func (m *Manifest) checkDistinct(name string, others []string) error {
	info, _ := os.Stat(m.Source(name)) // A missing file is the same as no other.
	for _, other := range others {
		if otherInfo, _ := os.Stat(m.Source(other)); os.SameFile(info, otherInfo) {
			return fmt.Errorf("%s and %s are one file, which cannot be both secret and packaged", name, other)
		}
	}
	return nil
}
