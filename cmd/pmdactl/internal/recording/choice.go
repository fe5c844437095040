// Package recording gets an agent into the host's own archives. It writes the
// groups from which pmlogconf makes pmlogger's configuration, has running
// pmloggers take them up, and checks their archives. docs/recording.md describes it.
package recording

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/pmdago/pmda/cmd/internal/textfile"
	"github.com/pmdago/pmda/internal/protocol/ident"
)

const (
	maxInterval = 24 * time.Hour

	// wholeSuffix marks a subtree that is recorded at the interval, whatever is in it.
	wholeSuffix = ".*"

	choiceKind    = "pmdago-recording"
	choiceVersion = 1
)

// A Choice says what to record of an agent, and how often.
type Choice struct {
	// Interval is the time between records. Zero means pmlogger's default.
	Interval time.Duration `json:"interval,omitempty"`
	// Subtrees are names, each with all that is below it. None means the whole agent.
	Subtrees []string `json:"subtrees,omitempty"`
}

// Check reports what pmlogger could not be told.
func (c Choice) Check() error {
	if c.Interval < 0 || c.Interval > maxInterval || c.Interval%time.Millisecond != 0 {
		return fmt.Errorf("cannot record every %v: give whole milliseconds, up to 24h", c.Interval)
	}
	for _, subtree := range c.Subtrees {
		if !validName(strings.TrimSuffix(subtree, wholeSuffix)) {
			return fmt.Errorf("cannot record %.80q: give a name such as acme.queue, or acme.queue%s", subtree, wholeSuffix)
		}
	}
	return nil
}

// validName reports whether pmlogger's configuration can hold the name.
func validName(name string) bool {
	top, _, _ := strings.Cut(name, ".")
	return ident.Valid(top) && ident.ValidDynamicPath(name)
}

// comment returns the line that keeps the choice in a group's file, for upgrades.
func (c Choice) comment() string {
	return strings.Join(append([]string{"#", choiceKind, fmt.Sprint(choiceVersion), c.Interval.String()}, c.Subtrees...), " ")
}

// ParseChoice returns the choice for which [Selection.Groups] wrote the first of its files.
func ParseChoice(file []byte) (c Choice, err error) {
	for line := range strings.Lines(string(textfile.Decode(file))) {
		words := strings.Fields(line)
		if len(words) < 3 || words[0] != "#" || words[1] != choiceKind {
			continue
		}
		if words[2] != fmt.Sprint(choiceVersion) {
			return c, fmt.Errorf("its format is version %.20q, and this pmdactl knows only %d", words[2], choiceVersion)
		}
		if len(words) == 3 {
			break
		}
		if c.Interval, err = time.ParseDuration(words[3]); err != nil {
			return c, err
		}
		c.Subtrees = append(c.Subtrees, words[4:]...)
		return c, c.Check()
	}
	return c, errors.New("it lacks the line that says what was chosen")
}
