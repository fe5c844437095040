package fields

import (
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"unicode"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/pcp"
)

// Options are what a field's tags say of a metric, apart from its name.
type Options struct {
	Help          string
	Sem           pcp.Sem
	Units         pcp.Units
	Pinned        bool
	Cluster, Item int
}

// A tag is what a field's tags say.
type tag struct {
	Options
	name  string // empty if the tag gives none
	role  string // "instance", "label" or empty
	key   string // the label of a map's keys
	given map[string]bool
}

// The kinds of option.
const (
	optionSem   = "semantics"
	optionUnits = "units"
	optionID    = "an id"
	optionRole  = "instance or label"
	optionKey   = "a key"
)

var sems = map[string]pcp.Sem{"counter": pcp.Counter, "instant": pcp.Instant, "discrete": pcp.Discrete}

func parseTag(tags reflect.StructTag) (tag, error) {
	for _, key := range []string{"pcp", "help"} {
		outsideHelp := strings.Replace(" "+string(tags), strconv.Quote(tags.Get("help")), "", 1)
		if _, ok := tags.Lookup(key); !ok && strings.Contains(outsideHelp, " "+key+":") {
			return tag{}, fmt.Errorf(`its tags are not in the form pcp:"..." help:"...": %s`, tags)
		}
	}
	words := strings.Split(tags.Get("pcp"), ",")
	t := tag{Options: Options{Help: tags.Get("help")}, name: strings.TrimSpace(words[0]), given: map[string]bool{}}
	for _, word := range words[1:] {
		if word = strings.TrimSpace(word); word == "" {
			continue
		}
		option, err := t.set(word)
		if err != nil {
			return t, err
		}
		if t.given[option] {
			return t, fmt.Errorf("its tag gives %s twice", option)
		}
		t.given[option] = true
	}
	if isOption := sems[t.name] != 0 || t.name == "instance" || t.name == "label"; isOption && t.Sem == 0 && t.role == "" {
		return t, fmt.Errorf(`a tag begins with the name: write ",%s" for the option, or "%[1]s,instant" for a metric of that name`, t.name)
	}
	if t.name != "" && !ident.ValidDynamicPath(t.name) {
		return t, fmt.Errorf("the name %q is not letters, digits and underscores, joined by dots", t.name)
	}
	return t, nil
}

// set applies one option, and returns its kind.
func (t *tag) set(word string) (option string, err error) {
	key, value, _ := strings.Cut(word, "=")
	switch {
	case sems[word] != 0:
		t.Sem = sems[word]
		return optionSem, nil
	case word == "instance" || word == "label":
		t.role = word
		return optionRole, nil
	case key == "key":
		t.key = value
		return optionKey, nil
	case key == "id":
		cluster, item, _ := strings.Cut(value, ".")
		var itemErr error
		t.Cluster, err = strconv.Atoi(cluster)
		t.Item, itemErr = strconv.Atoi(item)
		if t.Pinned = true; errors.Join(err, itemErr) != nil {
			return "", fmt.Errorf("%q is not in the form id=CLUSTER.ITEM", word)
		}
		return optionID, nil
	}
	// ParseUnits drops a leading factor, which here would make the values false.
	if t.Units, err = pcp.ParseUnits(word); err != nil || unicode.IsDigit(rune(word[0])) {
		return "", fmt.Errorf("%q is not counter, instant, discrete, instance, label, id=, key=, or units such as bytes, ms or count/s", word)
	}
	return optionUnits, nil
}

// refuse returns an error if the tag has one of the options, which what cannot have.
func (t *tag) refuse(what string, options ...string) error {
	for _, option := range options {
		if t.given[option] {
			return fmt.Errorf("%s cannot have %s in its tag", what, option)
		}
	}
	return nil
}

// snakeCase turns a name such as "WALBytes" into "wal_bytes". The plural of an
// initialism, as in "CPUs", stays one word.
func snakeCase(name string) string {
	var out strings.Builder
	runes := []rune(name + "__")
	for i, r := range runes[:len(runes)-2] {
		if i > 0 && unicode.IsUpper(r) && runes[i-1] != '_' {
			plural := runes[i+1] == 's' && !unicode.IsLower(runes[i+2])
			if !unicode.IsUpper(runes[i-1]) || unicode.IsLower(runes[i+1]) && !plural {
				out.WriteByte('_')
			}
		}
		out.WriteRune(unicode.ToLower(r))
	}
	return out.String()
}
