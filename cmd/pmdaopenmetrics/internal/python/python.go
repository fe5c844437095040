// Package python has all that serves the switch from PCP's Python agent: its files of
// ids, which are never changed, the descriptors that it gave, and its spelling of instances.
package python

import (
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"syscall"

	"github.com/pmdago/pmda/cmd/pmdaopenmetrics/internal/expo"
	"github.com/pmdago/pmda/pcp"
)

// Items is how many metrics a cluster holds, and so the most that a source of the Python agent has.
const Items = pcp.MaxItem + 1

// Serial returns the number of the instance domain of the metric with an id.
func Serial(id pcp.PMID) int { return pcp.MaxCluster + 1 + Items*id.Cluster() + id.Item() }

// An Agent is what the Python agent has left on this host. It is safe for concurrent use.
type Agent struct {
	// Sources has the names of its sources, by cluster.
	Sources []string

	dir      string
	domain   int
	log      *slog.Logger
	recorded func() map[pcp.PMID]recorded // by the running pmloggers, as of the first call
}

// A Table is one of the files of ids.
type Table struct {
	Names    []string // a name's position is its number
	Numbered bool     // whether clients see an instance's number in front of its name
}

// Open reads the list of sources in stateDir. loggerDir is where each running pmlogger names
// its archive. Here and below, damage is logged, and an error is a failure that may pass.
func Open(stateDir, loggerDir string, domain int, log *slog.Logger) (*Agent, error) {
	a := &Agent{dir: stateDir, domain: domain, log: log}
	a.recorded = sync.OnceValue(func() map[pcp.PMID]recorded { return readArchives(loggerDir, domain) })
	sources, err := a.read(0)
	a.Sources = sources.Names
	return a, err
}

// Has reports whether a source has that cluster in the Python agent.
func (a *Agent) Has(source string, cluster int) bool {
	return cluster < len(a.Sources) && a.Sources[cluster] == source
}

// Samples returns the sample names that the source with a cluster has had, by item.
func (a *Agent) Samples(cluster int) ([]string, error) {
	table, err := a.read(cluster)
	return table.Names[:min(len(table.Names), Items)], err
}

// Instances returns those of the metric with an id, and whether they had their ids in front.
func (a *Agent) Instances(id pcp.PMID) (instances []pcp.Instance, numbered bool, err error) {
	table, err := a.read(Serial(id))
	for number, name := range table.Names {
		instances = append(instances, pcp.Instance{ID: int32(number), Name: name})
	}
	return instances, table.Numbered, err
}

// Spellings returns the other names that the Python agent may have given to an instance.
// It doubled backslashes, and read UTF-8 as Latin-1 unless the server named the charset.
func Spellings(instance string) []string {
	if !strings.ContainsFunc(instance, func(r rune) bool { return r == '\\' || r > '\x7f' }) {
		return nil
	}
	doubled := strings.ReplaceAll(instance, `\`, `\\`)
	return []string{doubled, expo.Latin1(instance), expo.Latin1(doubled)}
}

func (a *Agent) path(n int) string { return filepath.Join(a.dir, fmt.Sprintf("%d.%d.py", a.domain, n)) }

// read returns table n, or what is left of it. After an error, giving out numbers would lose the old ones.
func (a *Agent) read(n int) (table Table, err error) {
	data, err := os.ReadFile(a.path(n))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return table, nil
	case errors.Is(err, syscall.EMFILE), errors.Is(err, syscall.ENFILE), errors.Is(err, syscall.ENOMEM), errors.Is(err, syscall.EIO):
		return table, fmt.Errorf("reading the Python agent's ids: %w", err)
	case err == nil:
		table, err = parsePickles(data)
	}
	if err != nil {
		a.log.Warn("some of the Python agent's ids cannot be carried over", "file", a.path(n), "kept", len(table.Names), "err", err)
	}
	return table, nil
}
