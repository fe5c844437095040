package daemon

import (
	"flag"
	"strings"
)

// helpFlag makes package flag print the usage and return [flag.ErrHelp].
const helpFlag = "help"

// rewriteArgs rewrites getopt's spellings into those of package flag. Whatever it
// does not understand it leaves for that package to complain about.
func rewriteArgs(fs *flag.FlagSet, args []string) []string {
	var out []string
	for len(args) > 0 && len(args[0]) > 1 && args[0][0] == '-' && args[0] != "--" {
		words, wantsValue := rewriteWord(fs, args[0])
		out, args = append(out, words...), args[1:]
		if wantsValue && len(args) > 0 {
			out, args = append(out, args[0]), args[1:]
		}
	}
	return append(out, args...)
}

// rewriteWord also reports whether the next word is this flag's value.
func rewriteWord(fs *flag.FlagSet, word string) (words []string, wantsValue bool) {
	body, long := strings.CutPrefix(word[1:], "-")
	name, _, hasValue := strings.Cut(body, "=")
	if f := fs.Lookup(name); f != nil {
		return []string{word}, !hasValue && !isBool(f)
	}
	switch {
	case name == helpFlag:
	case long:
		if f := completeName(fs, name); f != nil {
			return []string{"--" + f.Name + body[len(name):]}, !hasValue && !isBool(f)
		}
	default:
		if words, wantsValue := splitCluster(fs, body); words != nil {
			return words, wantsValue
		}
	}
	return []string{word}, false
}

// completeName returns the standard flag that prefix abbreviates, unless it
// could mean another flag too.
func completeName(fs *flag.FlagSet, prefix string) *flag.Flag {
	var matches []*flag.Flag
	fs.VisitAll(func(f *flag.Flag) {
		if strings.HasPrefix(f.Name, prefix) {
			matches = append(matches, f)
		}
	})
	if len(matches) != 1 || !isStandard(matches[0]) || strings.HasPrefix(helpFlag, prefix) {
		return nil
	}
	return matches[0]
}

// splitCluster splits one-letter flags that share a dash, the last of which
// may have its value attached. It returns nil if a letter is not a flag.
func splitCluster(fs *flag.FlagSet, cluster string) (words []string, wantsValue bool) {
	for i := range len(cluster) {
		letter, rest := cluster[i:i+1], cluster[i+1:]
		f := fs.Lookup(letter)
		switch {
		case f == nil && letter == "?":
			return append(words, "-"+helpFlag), false
		case f == nil:
			return nil, false
		case isBool(f):
			words = append(words, "-"+letter)
		case rest == "":
			return append(words, "-"+letter), true
		default:
			return append(words, "-"+letter, rest), false
		}
	}
	return words, false
}

func isBool(f *flag.Flag) bool {
	value, ok := f.Value.(interface{ IsBoolFlag() bool })
	return ok && value.IsBoolFlag()
}
