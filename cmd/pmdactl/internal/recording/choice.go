// Package recording works out what pmlogger must be told to record an agent. It
// writes that as pmlogconf's groups, puts them in a pmlogger's configuration, and
// estimates their cost. docs/recording.md describes it.
package recording

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/internal/protocol/ident"
)

const (
	choiceKind    = "pmdago-recording"
	choiceVersion = 2
	defaultMark   = "# This is the package's default."
)

// A Choice says what to record of an agent, and how often.
type Choice struct {
	// Interval is the time between records. Zero means pmlogger's default.
	Interval time.Duration `json:"interval,omitempty"`
	// Subtrees are what is recorded; none means the whole agent. The nearest one at or above a metric decides.
	Subtrees []Subtree `json:"subtrees,omitempty"`
	// Default marks the choice of a package, which its next version may replace. Any other is the operator's.
	Default bool `json:"default,omitempty"`
}

// A Subtree is a name with all that is below it. It is written as in acme.queue, acme.*, acme.queue=10s or acme.debug=off.
type Subtree struct {
	Name     string
	Whole    bool          // all is recorded at the interval, discrete metrics and later names too
	Off      bool          // nothing is recorded
	Interval time.Duration // zero for that of the subtree above it, or of the choice
}

// ParseInterval reads a time between records that pmlogger accepts.
func ParseInterval(text string) (time.Duration, error) {
	interval, err := time.ParseDuration(text)
	if err != nil || interval <= 0 || interval > 24*time.Hour || interval%time.Millisecond != 0 {
		return 0, fmt.Errorf("%.80q is no interval, such as 10s or 1m: give whole milliseconds, up to 24h", text)
	}
	return interval, nil
}

// ParseSubtrees reads subtrees as [Subtree.String] writes them.
func ParseSubtrees(texts ...string) (subtrees []Subtree, err error) {
	for _, text := range texts {
		var s Subtree
		if err := s.UnmarshalText([]byte(text)); err != nil {
			return nil, err
		}
		subtrees = append(subtrees, s)
	}
	return subtrees, nil
}

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Subtree) UnmarshalText(text []byte) (err error) {
	name, setting, hasSetting := strings.Cut(strings.TrimSpace(string(text)), "=")
	if s.Name, s.Whole = strings.CutSuffix(name, ".*"); !validName(s.Name) {
		return fmt.Errorf("%.80q is not the name of a metric or a subtree, such as acme.queue or acme.queue.*", name)
	}
	if s.Off = setting == "off"; hasSetting && !s.Off {
		s.Interval, err = ParseInterval(setting)
	}
	return err
}

// MarshalText implements [encoding.TextMarshaler].
func (s Subtree) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

func (s Subtree) String() string {
	text := s.Name
	if s.Whole {
		text += ".*"
	}
	switch {
	case s.Off:
		text += "=off"
	case s.Interval != 0:
		text += "=" + s.Interval.String()
	}
	return text
}

// validName reports whether pmlogger's configuration can hold the name.
func validName(name string) bool {
	top, _, _ := strings.Cut(name, ".")
	return ident.Valid(top) && ident.ValidDynamicPath(name)
}

// Nothing returns the choice that records nothing of an agent with those roots.
func Nothing(roots []string) (c Choice) {
	for _, root := range roots {
		c.Subtrees = append(c.Subtrees, Subtree{Name: root, Off: true})
	}
	return c
}

// IsNothing reports whether the choice records nothing.
func (c Choice) IsNothing() bool {
	return len(c.Subtrees) > 0 && !slices.ContainsFunc(c.Subtrees, func(s Subtree) bool { return !s.Off })
}

// subtrees returns a copy of the subtrees, or the agent's roots if there are none.
func (c Choice) subtrees(roots []string) []Subtree {
	subtrees := slices.Clone(c.Subtrees)
	if len(subtrees) == 0 {
		for _, root := range roots {
			subtrees = append(subtrees, Subtree{Name: root})
		}
	}
	return subtrees
}

// With returns the operator's choice after a change, which holds for all at and
// below its name. A change without an interval keeps the intervals that are set.
func (c Choice) With(change Subtree, roots []string) Choice {
	var subtrees []Subtree
	interval := change.Interval
	for _, s := range c.subtrees(roots) {
		switch {
		case !ident.Within(s.Name, change.Name):
			subtrees = append(subtrees, s)
		case s.Off || change.Off:
		case s.Name == change.Name:
			change.Whole = change.Whole || s.Whole
			change.Interval = cmp.Or(change.Interval, s.Interval)
		default:
			s.Interval = cmp.Or(interval, s.Interval)
			subtrees = append(subtrees, s)
		}
	}
	return Choice{Interval: c.Interval, Subtrees: append(subtrees, change)}
}

// String returns the interval, or 0s, and then the subtrees.
func (c Choice) String() string {
	text := c.Interval.String()
	for _, s := range c.Subtrees {
		text += " " + s.String()
	}
	return text
}

// Set reads what [Choice.String] returns.
func (c *Choice) Set(text string) (err error) {
	interval, subtrees, _ := strings.Cut(text, " ")
	if c.Subtrees, err = ParseSubtrees(strings.Fields(subtrees)...); err == nil && interval != "0s" {
		c.Interval, err = ParseInterval(interval)
	}
	return err
}

// comment returns the lines that keep the choice in a group's file.
func (c Choice) comment() string {
	version := 1 // The second release reads only that, and takes the default's mark for any other comment.
	if strings.Contains(c.String(), "=") {
		version = choiceVersion
	}
	text := fmt.Sprintf("# %s %d %v\n", choiceKind, version, c)
	if c.Default {
		text += defaultMark + "\n"
	}
	return text
}

// ParseChoice returns the choice for which [Selection.Groups] wrote the first of its files.
func ParseChoice(file []byte) (c Choice, err error) {
	text := string(textfile.Decode(file))
	c.Default = strings.Contains(text, defaultMark)
	for line := range strings.Lines(text) {
		words := strings.Fields(line)
		if len(words) < 3 || words[0] != "#" || words[1] != choiceKind {
			continue
		}
		if words[2] != "1" && words[2] != fmt.Sprint(choiceVersion) {
			return c, fmt.Errorf("its format is version %.20q, and this pmdactl reads up to %d", words[2], choiceVersion)
		}
		err = c.Set(strings.Join(words[3:], " "))
		return c, err
	}
	return c, errors.New("it lacks the line that says what was chosen")
}
