package services

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/pmdago/pmda/internal/protocol/ident"
	"github.com/pmdago/pmda/internal/state/statedir"
	"github.com/pmdago/pmda/pcp"
)

// Each service has a folder, with this file and those of its instance domains.
// docs/state.md describes them.
const (
	fileName    = "service"
	fileKind    = "pmdago-service"
	fileVersion = 1
)

var stateWords = []string{unsaved: "unlisted", listed: "metric", unlisted: "unlisted", replaceable: "forgotten"}

// folderOf returns "" if nothing is to be saved.
func (t *Table) folderOf(service string) string {
	if t.opts.StateDir == "" {
		return ""
	}
	return filepath.Join(t.opts.StateDir, fmt.Sprint(t.opts.Domain, ".hub"), service)
}

// saveNow returns once a kill can no longer lose what the service has. A save
// that waits for the disk follows in the background.
func (s *service) saveNow() {
	if err := s.Save(false); err != nil {
		s.dir.Warn(err)
	}
	s.dir.Changed(s)
}

// Save implements [statedir.Saver].
func (s *service) Save(durable bool) error {
	folder := s.table.folderOf(s.name)
	if folder == "" || s.readOnly {
		return statedir.ErrReadOnly
	}
	s.saving.Lock()
	defer s.saving.Unlock()
	for _, dir := range []string{filepath.Dir(folder), folder} {
		if err := os.Mkdir(dir, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
	}
	f, err := s.dir.Create(fileName)
	if err != nil {
		return err
	}
	defer f.Discard()
	if _, err := f.Write(s.encode()); err != nil {
		return err
	}
	if durable {
		if err := f.Sync(); err != nil {
			return err
		}
	}
	return f.Commit()
}

func (s *service) encode() []byte {
	s.table.mu.Lock()
	b := fmt.Appendf(nil, "%s %d\nowner %d\ngone %d\n", fileKind, fileVersion, s.owner, stamp(s.goneSince))
	for _, key := range slices.Sorted(maps.Keys(s.inDoms)) {
		d, kind := s.inDoms[key], "indom"
		if d.numbered {
			kind = "numbered"
		}
		b = append(statedir.AppendQuoted(statedir.AppendQuoted(fmt.Appendf(b, "%s %d", kind, d.id.Serial()), key), d.help), '\n')
	}
	metrics := make([]metric, len(s.metrics))
	for i, m := range s.metrics {
		metrics[i] = *m
	}
	s.table.mu.Unlock()

	for _, m := range metrics {
		serial, used := uint32(pcp.NullInDom), stamp(m.used)
		if m.inDom != nil {
			serial = uint32(m.inDom.id.Serial())
		}
		if m.state == listed || m.state == unsaved {
			used = 0
		}
		b = fmt.Appendf(b, "%s %d %d %d %d %d %d %d", stateWords[m.state], m.desc.PMID.Cluster(), m.desc.PMID.Item(),
			m.desc.Type, serial, m.desc.Sem, uint32(m.desc.Units), used)
		b = statedir.AppendQuoted(b, m.help)
		for _, name := range m.names {
			b = statedir.AppendQuoted(b, name)
		}
		b = append(b, '\n')
	}
	return append(b, "end\n"...)
}

func stamp(t time.Time) int64 {
	if t.IsZero() {
		return 0
	}
	return t.Unix()
}

// timeOf takes 0 for now: what was there when the hub stopped has only just gone.
func timeOf(stamp uint32) time.Time {
	if stamp == 0 {
		return time.Now()
	}
	return time.Unix(int64(stamp), 0)
}

func (s *service) deleteFiles(inDoms []*inDom) {
	for _, d := range inDoms {
		d.cache.Close()
	}
	s.dir.Flush()
	for _, d := range inDoms {
		if folder := s.table.folderOf(s.name); folder != "" {
			for _, suffix := range []string{"", ".journal"} {
				_ = os.Remove(filepath.Join(folder, d.id.String()+suffix)) // One that stays only takes room.
			}
		}
	}
}

// load runs before any other goroutine has the table.
func (t *Table) load() {
	if t.opts.StateDir == "" {
		return
	}
	entries, err := os.ReadDir(t.folderOf(""))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.opts.Logger.Error("cannot read the saved services", "error", err)
	}
	var damaged []*service
	for _, entry := range entries {
		if !entry.IsDir() || !ident.Valid(entry.Name()) {
			continue
		}
		s := t.newService(entry.Name())
		switch s.dir.Read(fileName, s.parse) {
		case statedir.Untouchable:
			s.readOnly = true
		case statedir.Damaged:
			damaged = append(damaged, s)
		case statedir.Sound:
		}
		if s.owner == noOwner && len(s.metrics) == 0 && !s.readOnly {
			delete(t.services, s.name)
		}
	}
	for _, s := range damaged {
		s.saveNow()
	}
}

func (s *service) parse(lines *statedir.Lines) {
	lines.Records(fileKind, fileVersion, func(kind string, f *statedir.Fields) bool {
		switch {
		case kind == "owner":
			if owner, err := strconv.Atoi(string(f.Word())); err != nil {
				f.Fail(err)
			} else {
				s.owner = owner
			}
		case kind == "gone":
			s.goneSince = timeOf(f.Uint())
		case kind == "indom" || kind == "numbered":
			s.parseInDom(f, kind == "numbered")
		case slices.Contains(stateWords, kind):
			s.parseMetric(f, listed+metricState(slices.Index(stateWords[listed:], kind)))
		default:
			return false
		}
		return true
	})
}

func (s *service) parseInDom(f *statedir.Fields, numbered bool) {
	serial, key, help := f.Uint(), f.Quoted(), f.Quoted()
	switch {
	case f.End() != nil:
	case serial > pcp.MaxSerial || s.inDoms[key] != nil || s.table.inDoms[pcp.NewInDomID(s.table.opts.Domain, int(serial))] != nil:
		f.Fail(fmt.Errorf("the serial %d is too large, or the domain is there twice", serial))
	default:
		s.addInDom(key, int(serial), numbered).help = help
	}
}

func (s *service) parseMetric(f *statedir.Fields, state metricState) {
	t := s.table
	cluster, item, typ, serial := f.Uint(), f.Uint(), pcp.Type(f.Uint()), f.Uint()
	desc := pcp.Desc{PMID: pcp.NewPMID(t.opts.Domain, int(cluster), int(item)), Type: typ, Sem: pcp.Sem(f.Uint()), Units: pcp.Units(f.Uint())}
	used, help, names := timeOf(f.Uint()), f.Quoted(), []string{f.Quoted()}
	for len(f.Rest) > 0 {
		names = append(names, f.Quoted())
	}
	var d *inDom
	if serial <= pcp.MaxSerial {
		d = t.inDoms[pcp.NewInDomID(t.opts.Domain, int(serial))]
	}
	switch {
	case f.End() != nil:
	case cluster > pcp.MaxCluster || item > pcp.MaxItem || t.metrics[desc.PMID] != nil:
		f.Fail(fmt.Errorf("the id %d.%d is too large or taken", cluster, item))
	case serial != uint32(pcp.NullInDom) && cmp.Or(d, &inDom{}).service != s:
		f.Fail(fmt.Errorf("the service has no instance domain %d", serial))
	case slices.ContainsFunc(names, func(name string) bool { return !ident.ValidDynamicPath(name) || !s.isFree(name) }):
		f.Fail(fmt.Errorf("the name %.80q is illegal or taken", names[0]))
	default:
		m := s.addMetric(names[0], desc, d)
		for _, alias := range names[1:] {
			s.addName(m, alias)
		}
		if m.state, m.used, m.help = state, used, help; state == listed && m.rank >= s.limit {
			m.state = unlisted // The service has since been given a share of the recording.
		}
	}
}
