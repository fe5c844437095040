package services

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/state/catalog"
	"github.com/pmdago/pmda/pcp"
)

// Each service has a folder, with its catalogue and the files of its instance
// domains. These are its notes in the catalogue, which docs/state.md describes.
const (
	ownerNote       = "owner"
	goneNote        = "gone"
	replaceableNote = "forgotten"
)

// folderOf returns "" if nothing is to be saved.
func (t *Table) folderOf(service string) string {
	if t.opts.StateDir == "" {
		return ""
	}
	return filepath.Join(t.opts.StateDir, fmt.Sprint(t.opts.Domain, ".hub"), service)
}

// saveNow returns once a kill can no longer lose what the service has.
func (s *service) saveNow() {
	s.table.mu.Lock()
	s.saveSoon()
	s.table.mu.Unlock()
	if folder := s.table.folderOf(s.name); folder != "" {
		_ = os.MkdirAll(folder, 0o755) // Commit reports a folder that is missing.
	}
	s.catalog.Commit()
}

// saveSoon brings the catalogue up to date. It needs the table's lock.
func (s *service) saveSoon() {
	s.catalog.SetNote(ownerNote, strconv.Itoa(s.owner))
	s.saveGoneSince()
	for _, d := range s.inDoms {
		s.catalog.DescribeInDom(d.key, d.help, d.numbered)
	}
	for _, m := range s.metrics {
		saved, note := catalog.Metric{Name: m.names[0], Aliases: m.names[1:], Desc: m.desc, Help: m.help}, ""
		if m.state == unlisted || m.state == replaceable {
			saved.Used = m.used
		}
		if m.state == replaceable {
			note = replaceableNote
		}
		_, _ = s.catalog.Add(saved) // Only a new name can fail.
		s.catalog.SetMetricNote(saved.Name, note)
	}
}

// saveGoneSince needs the table's lock.
func (s *service) saveGoneSince() {
	s.catalog.SetNote(goneNote, strconv.FormatInt(max(s.goneSince.Unix(), 0), 10))
}

// load opens what the last run saved, whatever the limits are now.
func (t *Table) load() {
	entries, err := os.ReadDir(t.folderOf(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.opts.Logger.Error("cannot read the saved services", "error", err)
	}
	for _, entry := range entries {
		if entry.IsDir() && ident.Valid(entry.Name()) {
			t.newService(entry.Name()).restore()
		}
	}
}

func (s *service) restore() {
	t := s.table
	if owner, err := strconv.Atoi(s.catalog.Note(ownerNote)); err == nil {
		s.owner = owner
	}
	// What was there when the hub stopped has only just gone.
	if stamp, _ := strconv.ParseInt(s.catalog.Note(goneNote), 10, 64); stamp != 0 {
		s.goneSince = time.Unix(stamp, 0)
	}
	for _, d := range s.catalog.InDoms() {
		s.addInDom(d.Name, d.Serial, d.Numbered).help = d.Help
		s.quota.Force(quota.Amount{quota.Text: len(d.Help)})
	}
	for _, saved := range s.catalog.Awaited() {
		if err := s.restoreMetric(saved); err != nil {
			t.opts.Logger.Error("a saved metric is left out", "service", s.name, "metric", saved.Name, "error", err)
			s.catalog.Forget(saved.Name)
		}
	}
	s.totals.load()
	if s.owner != noOwner && (s.isListed() || time.Since(s.goneSince) < t.opts.Forget) {
		s.chargeTo(t.quotaOf(s.owner))
	}
}

func (s *service) restoreMetric(saved catalog.Metric) error {
	domain, desc := s.table.opts.Domain, saved.Desc
	var d *inDom
	if desc.InDom != pcp.NullInDom {
		if d = s.table.inDoms[pcp.NewInDomID(domain, desc.InDom.Serial())]; d == nil || d.service != s {
			return fmt.Errorf("the service has no instance domain %d", desc.InDom.Serial())
		}
	}
	names := append([]string{saved.Name}, saved.Aliases...)
	if slices.ContainsFunc(names, func(name string) bool { return !ident.ValidDynamicPath(name) || !s.isFree(name) }) {
		return errors.New("one of its names is illegal or taken")
	}
	m := s.addMetric(names, desc, d)
	switch m.used, m.help = saved.Used, saved.Help; {
	case saved.Used.IsZero():
		m.state = listed
	case s.catalog.MetricNote(saved.Name) == replaceableNote:
		m.state = replaceable
	default:
		m.state = unlisted
	}
	s.quota.Force(m.size())
	return nil
}
