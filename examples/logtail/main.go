// Logtail serves the lines appended to a file as event records, across log
// rotation. Each client sees each line once, or a count of those it missed.
//
//	logtail --file /var/log/app.log    (as pmcd.conf starts it)
//	pmevent logtail.lines
//	pmevent -x 'error|warn' logtail.lines
//
// The agent's user must be able to read the file, and every client of pmcd can
// then read its lines. Metric.Allow is the place to narrow that.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"regexp"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/pcp"
)

func main() {
	path := flag.String("file", "", "the `path` of the file to follow")
	agent := pmda.Agent{Name: "logtail", Domain: 490}
	agent.Main(func(ctx context.Context, reg *pmda.Registry) error {
		if *path == "" {
			return errors.New("--file must name the file to follow")
		}
		lines := &pmda.Queue[string]{
			Metric: pmda.Metric{Name: "logtail.lines", Help: "lines appended to the file\npmevent -x REGEXP selects among them."},
			Params: []pmda.Column[string]{
				pmda.Col(pmda.Metric{Name: "logtail.text", Help: "the text of a line"}, func(line string) string { return line }),
			},
			MaxBytes: 4 << 20,
			Filter:   matching,
		}
		if err := reg.Register(lines); err != nil {
			return err
		}
		f := newFollower(*path, func(line string) { lines.Add(time.Now(), line) })
		go f.run(ctx)
		return nil
	})
}

func matching(_ context.Context, pattern string) (func(string) bool, error) {
	re, err := regexp.Compile(pattern)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", err, pcp.ErrBadStore)
	}
	return re.MatchString, nil
}
