package store

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"os"
	"sync"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/otlp/totals"
	"github.com/pmdago/pmda/internal/collect/packed"
	"github.com/pmdago/pmda/internal/naming/otel"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/internal/quota"
	"github.com/pmdago/pmda/internal/series/index"
	"github.com/pmdago/pmda/internal/state/atomicfile"
)

// header begins the file that carries the store over an orderly restart. A checksum
// of the rest ends it. docs/state.md describes it.
const header = "pmdago-totals 1\n"

// Close refuses further pushes, and saves all values in a file for [Store.Load].
func (st *Store) Close(path string) error {
	st.applying.Lock()
	st.closed = true
	st.applying.Unlock()
	all := st.all()
	if len(all) == 0 {
		st.removeSaved()
		return nil
	}
	file, err := atomicfile.Create(path, 0o600)
	if err != nil {
		return err
	}
	defer file.Discard()
	if _, err := io.WriteString(file, header); err != nil {
		return err
	}
	sum := crc32.NewIEEE()
	c, now := totals.NewEncoder(io.MultiWriter(file, sum)), st.now()
	totals.Integer(c, &now)
	c.Len(len(all))
	for _, sv := range all {
		c.String(&sv.name)
		totals.Integer(c, &sv.uid)
		labels := string(packed.Pack("", sv.process.Labels()))
		c.String(&labels)
		sv.code(c)
	}
	if err := c.Flush(); err != nil {
		return err
	}
	if _, err := file.Write(sum.Sum(nil)); err != nil {
		return err
	}
	return file.Commit()
}

// Load takes over what the last hub saved, unless anything has been pushed. The file stays until
// the first push: after a later kill, totals that had gone back to it would show a false rate.
func (st *Store) Load(path string) error {
	st.applying.RLock()
	defer st.applying.RUnlock()
	if st.closed || len(st.all()) > 0 {
		return nil
	}
	data, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	st.removeSaved = sync.OnceFunc(func() { _ = os.Remove(path) }) // Close reports a folder that cannot be written.
	data, isOurs := bytes.CutPrefix(data, []byte(header))
	end, sum := max(len(data)-crc32.Size, 0), crc32.NewIEEE()
	if _, _ = sum.Write(data[:end]); !isOurs || !bytes.Equal(sum.Sum(nil), data[end:]) {
		return fmt.Errorf("%s is damaged, or of a newer version", path)
	}
	c := totals.NewDecoder(data[:end])
	var saved totals.Time
	totals.Integer(c, &saved)
	st.started = max(st.started, saved) // The host's clock may have been set back.
	for range c.Len(0) {
		err = errors.Join(err, st.loadService(c))
	}
	return errors.Join(err, c.Flush())
}

func (st *Store) loadService(c *totals.Codec) error {
	var name, labels string
	var uid int
	c.String(&name)
	totals.Integer(c, &uid)
	c.String(&labels)
	sv, err := st.admit(name, publish.Component(name), st.user(uid), true)
	if err != nil { // The name has been given to another, and its values are read past.
		sv = newService(st, name, name, uid)
		sv.quota = quota.New(name, quota.Amount{})
		sv.code(c)
		return err
	}
	sv.process.SetLabels(packed.Text(labels).Labels())
	sv.code(c)
	sv.sweep()
	return nil
}

func (sv *service) code(c *totals.Codec) {
	w := sv.set.Update()
	defer w.Done()
	families := sv.inOrder()
	totals.Integer(c, &sv.description)
	totals.Integer(c, &sv.lastPush)
	totals.Integer(c, &sv.rejected)
	bytes := sv.senders.Code(c)
	if c.Loading() {
		sv.quota.Force(quota.Amount{quota.Bytes: bytes})
	}
	for i := range c.Len(len(families)) {
		f := new(family)
		if !c.Loading() {
			f = families[i]
		}
		codeStream(c, &f.stream)
		if c.Bool(&f.latest); c.Loading() {
			f = sv.newFamily(f.stream, f.latest, false)
			sv.add(f)
			f.declare(w)
		}
		totals.Integer(c, &f.lastPoint)
		c.Bool(&f.scopes)
		f.rows.code(c)
	}
}

func codeStream(c *totals.Codec, s *otel.Stream) {
	for _, text := range []*string{&s.Name, &s.Description, &s.Unit, (*string)(&s.Kind), &s.Scope.Name, &s.Scope.Version} {
		c.String(text)
	}
	for _, truth := range []*bool{&s.Integer, &s.Parts.Min, &s.Parts.Max, &s.Parts.NonZeroSum, &s.Parts.ProvenZeroSum} {
		c.Bool(truth)
	}
}

// codeRows loads each row under its text, which the next push replaces with the sender's own spelling.
func codeRows[V any](c *totals.Codec, rows *index.Table[V], code func(*V, *totals.Codec)) {
	for i := range c.Len(rows.Len()) {
		var text packed.Text
		var row *V
		if !c.Loading() {
			text, row = rows.At(i)
		}
		if c.String((*string)(&text)); c.Loading() {
			row, _ = rows.Insert([]byte(text), text, func() error { return nil })
		}
		code(row, c)
	}
}
