// Package openmetrics is the agent behind pmdaopenmetrics. An outer pmda.Tree
// follows the config directory, a Tree for each source scrapes it on demand,
// and each sample name in a source's documents becomes a metric.
package openmetrics

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/config"
	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/python"
	"github.com/pmdago/pmda/internal/protocol/ident"
)

// requestTimeout is also the longest that all requests together keep another of pmcd's clients waiting.
const requestTimeout = 2 * time.Second

// A Command is the agent and the settings from its command line.
type Command struct {
	Agent pmda.Agent

	configDir       string
	limits          config.Limits
	refresh, expire config.Duration
	debug           bool
	logLevel        slog.LevelVar
	newScraper      func(*config.Source) scraper // tests replace it

	// Each scrape holds this for reading, so that taking it waits for all and allows no more.
	scraping sync.RWMutex
}

// NewCommand adds the Python agent's flags and our own to fs. Agent.Main adds the rest.
func NewCommand(fs *flag.FlagSet) *Command {
	c := &Command{
		Agent:  pmda.Agent{Domain: 144, Timeout: requestTimeout},
		limits: config.DefaultLimits(), refresh: config.Duration(10 * time.Second), expire: config.Duration(24 * time.Hour),
		newScraper: newScraper,
	}
	c.Agent.Logger = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: &c.logLevel}))
	c.Agent.Cleanup = c.scraping.Lock // Cancelled scrapes need a moment to kill their scripts.

	fs.StringVar(&c.configDir, "config", "config.d", "`directory` of sources, absolute or below $PCP_PMDAS_DIR/ROOT")
	fs.StringVar(&c.Agent.Name, "root", "openmetrics", "first component of the metrics' `name`s")
	fs.StringVar(&c.Agent.User, "user", "", "`account` to run as, the same as -U")
	fs.Var(&c.limits.Timeout, "timeout", "`time` allowed for a whole scrape")
	fs.Var(&c.refresh, "refresh", "`time` after which any request has an idle source scraped in the background")
	fs.BoolVar(&c.debug, "debug", false, "log every scrape")
	fs.Bool("nosort", false, "accepted and ignored")
	for short, long := range map[string]string{
		"c": "config", "r": "root", "u": "user", "t": "timeout", "R": "refresh", "D": "debug", "n": "nosort",
	} {
		fs.Var(fs.Lookup(long).Value, short, "short for --"+long)
	}

	fs.Var(&c.limits.MaxAge, "max-age", "longest `time` for which a scrape's values are served")
	fs.Var(&c.limits.MaxSize, "max-size", "largest `size` of a document, after decompression")
	fs.Var(&c.limits.MaxSeries, "max-series", "largest `number` of series in a document, after filtering")
	fs.Var(&c.expire, "expire", "`time` for which a vanished series keeps its instance id")
	fs.BoolVar(&c.Agent.StartsNotReady, "notready", false, "for a line in pmcd.conf that has the keyword notready, and only then")
	return c
}

// Setup registers the metrics and starts the first scrapes. Scraping ends with ctx.
func (c *Command) Setup(ctx context.Context, reg *pmda.Registry) error {
	switch {
	case !ident.ValidPath(c.Agent.Name):
		return fmt.Errorf("--root: %q cannot start a metric's name", c.Agent.Name)
	case c.limits.Timeout == 0:
		return fmt.Errorf("--timeout: %w", config.ErrZeroTimeout)
	case c.expire == 0:
		return errors.New("--expire: the time must be more than 0")
	}
	if c.debug {
		c.logLevel.Set(slog.LevelDebug)
	}
	if !filepath.IsAbs(c.configDir) {
		c.configDir = filepath.Join(pmda.Config("PCP_PMDAS_DIR"), c.Agent.Name, c.configDir)
	}
	stateDir := cmp.Or(c.Agent.StateDir, filepath.Join(pmda.Config("PCP_VAR_DIR"), "config", "pmda"))
	earlier, err := python.Open(stateDir, filepath.Join(pmda.Config("PCP_TMP_DIR"), "pmlogger"), c.Agent.Domain, c.Agent.Logger)
	if err != nil {
		return err
	}
	a := &agent{Command: c, capacity: newCapacity(), ctx: ctx, reg: reg, log: c.Agent.Logger, byName: map[string]*source{}}
	return a.start(earlier)
}
