package main

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

var hands = map[string]func(time.Time) int{"sec": time.Time.Second, "min": time.Time.Minute, "hour": time.Time.Hour}

// A reading is what one hand of the clock shows.
type reading struct {
	hand  string
	value uint32
}

func clockTable() pmda.Source {
	conf := &clockConf{path: filepath.Join(pmda.Config("PCP_PMDAS_DIR"), "simple", "simple.conf")}
	return &pmda.Table[reading]{
		InDom: &pmda.InDom{
			Name: "simple.now", Serial: pmda.FixedSerial(1), Help: "the hands of the clock that simple.conf lists",
			Labels: pcp.Labels{pcp.NewLabel("indom_name", "time"), pcp.NewLabel("unitsystem", "SI")},
		},
		Collect: func(_ context.Context, rows *pmda.Rows[reading]) error {
			now := time.Now()
			for _, hand := range conf.load() {
				rows.Add(hand, reading{hand, uint32(hands[hand](now))})
			}
			return nil
		},
		Labels: func(r reading) pcp.Labels { return pcp.Labels{pcp.NewLabel("units", r.hand)} },
		Columns: []pmda.Column[reading]{
			pmda.Col(pmda.Metric{
				Name: "simple.now", ID: pmda.FixedID(2, 4),
				Help: "the local time of day, one hand at a time\n" +
					"$PCP_PMDAS_DIR/simple/simple.conf lists any of sec, min and hour, with\n" +
					"commas between them. Edits take effect at once.",
			}, func(r reading) uint32 { return r.value }),
		},
	}
}

// A clockConf remembers the file's last contents, so that it complains once for each edit.
type clockConf struct {
	path       string
	text       string
	hands      []string
	unreadable bool
}

// load returns the hands that the file lists now. Without the file there are none.
func (c *clockConf) load() []string {
	text, err := os.ReadFile(c.path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) && !c.unreadable {
		slog.Warn("simple.now has no instances", "error", err)
	}
	c.unreadable = err != nil
	if string(text) != c.text {
		c.text = string(text)
		c.hands = parseHands(c.text, func(word string) { slog.Warn("ignoring an unknown hand", "file", c.path, "hand", word) })
	}
	return c.hands
}

// parseHands reads the first line that is not blank.
func parseHands(text string, unknown func(word string)) (listed []string) {
	line, _, _ := strings.Cut(strings.TrimSpace(strings.TrimPrefix(text, "\uFEFF")), "\n")
	for word := range strings.FieldsFuncSeq(line, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }) {
		if hands[word] == nil {
			unknown(word)
		} else if !slices.Contains(listed, word) {
			listed = append(listed, word)
		}
	}
	return listed
}
