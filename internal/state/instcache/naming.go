package instcache

import (
	"cmp"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/internal/state/hashindex"
)

// emptyName is shown for the empty name, which on the wire means "no name".
const emptyName = "(empty)"

// firstWord returns the part of a name by which PCP tells instances apart.
func firstWord(name string) string {
	word, _, _ := strings.Cut(name, " ")
	return word
}

// withoutNUL spells out the byte at which C clients would cut a name.
func withoutNUL(name string) string { return strings.ReplaceAll(name, "\x00", `\0`) }

func numberedName(id int32, name string) string {
	return string(appendNumbered(make([]byte, 0, 128), id, name))
}

func appendNumbered(b []byte, id int32, name string) []byte {
	if b = strconv.AppendInt(b, int64(id), 10); name == "" {
		return b
	}
	return append(append(b, ' '), withoutNUL(name)...)
}

// shown returns the name that clients see.
func (t *table) shown(s slot) string {
	e := &t.entries[s]
	if t.numbered {
		return numberedName(e.id, e.name)
	}
	return cmp.Or(t.aliases.get(s), e.name)
}

// findWord returns the entry whose shown name has that first word.
func (t *table) findWord(word string) slot {
	if t.numbered {
		id, err := strconv.ParseInt(word, 10, 32)
		if err != nil || strconv.FormatInt(id, 10) != word {
			return none
		}
		return t.findID(int32(id))
	}
	if s := t.findName(word); s != none && t.aliases.get(s) == "" {
		return s
	}
	return t.byWord.Find(hashString(word), func(s slot) bool { return firstWord(t.shown(s)) == word })
}

// show applies the naming rule to an entry that is not yet in byName. The entry
// keeps its name, or the saved alias, unless the first word is taken. Then its
// spaces become underscores, and if that is taken too, it gains "#ID".
func (t *table) show(s slot, alias string) {
	if t.numbered {
		return
	}
	e := &t.entries[s]
	if t.verbatim && e.name != "" && e.name == withoutNUL(e.name) {
		// A first word that several names share finds the one that came first.
		if word := firstWord(e.name); word != e.name && t.findWord(word) == none {
			t.byWord.Add(hashString(word), s)
		}
		return
	}
	shown := withoutNUL(cmp.Or(alias, e.name, emptyName))
	if t.findWord(firstWord(shown)) != none {
		shown = strings.ReplaceAll(shown, " ", "_")
		for t.findWord(shown) != none {
			shown += "#" + strconv.Itoa(int(e.id))
		}
	}
	if shown != e.name {
		t.aliases.set(s, shown)
	}
	if word := firstWord(shown); shown != e.name || word != shown {
		t.byWord.Add(hashString(word), s)
	}
}

// setNumbered changes how all the instances are shown.
func (t *table) setNumbered(numbered bool) {
	t.numbered, t.aliases, t.byName, t.byWord = numbered, nil, hashindex.Index{}, hashindex.Index{}
	for i := range t.entries {
		if e := &t.entries[i]; !e.removed {
			t.show(slot(i), "")
			if t.findName(e.name) == none {
				t.byName.Add(hashString(e.name), slot(i))
			}
		}
	}
}
