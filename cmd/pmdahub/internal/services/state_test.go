package services

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/pmdago/pmda/pcp"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func TestWhatAClientHasSeenSurvivesAKill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) { // Time stands still, so nothing is saved in the background.
		dir, copied := t.TempDir(), t.TempDir()
		b := newBench(t, Options{StateDir: dir})
		b.join("shop", number("n", 1))
		b.join("shop", number("n", 1, "tea", "soup"))
		name := strings.Fields(b.listing())[1]
		b.want("0:tea=1 1:soup=1", name)
		check(t, os.CopyFS(copied, os.DirFS(dir)))

		after := newBench(t, Options{StateDir: copied})
		if _, err := after.Join(Publisher{Name: "shop", User: User{UID: 7}}, new(fake)); !errors.Is(err, ErrOwned) {
			t.Errorf("another user gets %v", err)
		}
		if after.desc(name) != b.desc(name) {
			t.Errorf("%+v became %+v", b.desc(name), after.desc(name))
		}
		after.join("shop", number("n", 2, "soup", "tea"))
		after.want("0:tea=2 1:soup=2", name)
	})
}

func TestStateOfVersion1(t *testing.T) {
	const file = "470.hub/shop/service"
	for name, tc := range map[string]struct {
		edit func(string) string
		log  string
	}{
		"as written": {func(s string) string { return s }, ""},
		"as edited":  {func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", " \r\n\r\n") }, ""},
		"damaged":    {func(s string) string { return strings.Replace(s, "end\n", "metric 9", 1) }, "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			check(t, os.CopyFS(dir, os.DirFS("testdata/v1")))
			text, err := os.ReadFile(filepath.Join(dir, file))
			check(t, err)
			check(t, os.WriteFile(filepath.Join(dir, file), []byte(tc.edit(string(text))), 0o644))
			var log bytes.Buffer
			b := newBench(t, Options{StateDir: dir, Logger: slog.New(slog.NewTextHandler(&log, nil))})
			if wantText(t, log.String(), tc.log); tc.log == "" && log.Len() > 0 {
				t.Errorf("the log has %s", &log)
			}
			b.Close() // What follows is read from the catalogue that this has written.
			check(t, os.Remove(filepath.Join(dir, file)))
			b = newBench(t, Options{StateDir: dir})
			if s := b.services["shop"]; s.owner != 1000 || s.byName["old"].state != unlisted || s.byName["old"].used.Unix() != 900000000 ||
				s.byName["older"].state != replaceable || !s.inDoms["1"].numbered || s.inDoms["0"].help != "the menu" {
				t.Errorf("the service is %+v", s)
			}
			want := pcp.Desc{PMID: pcp.NewPMID(470, 2500, 1), Type: pcp.TypeUint64, InDom: pcp.NewInDomID(470, 3000000), Sem: pcp.Instant}
			if got := b.desc("shop.orders"); got != want || b.listing() != "shop.orders shop.sales" ||
				b.Help(pcp.Subject{Level: pcp.LevelMetric, PMID: got.PMID}) != "orders taken\nby item" {
				t.Errorf("got %+v and the names %q", got, b.listing())
			}
			b.join("shop", number("orders", 1, "soup", "tea"))
			b.want("4:tea=1 5:soup=1, none, none", "shop.orders", "shop.old", "shop.older")
		})
	}
}

func TestANewerFileIsLeftAlone(t *testing.T) {
	const text = "pmdago-catalog 4\nnew\n"
	dir := t.TempDir()
	file := filepath.Join(dir, "470.hub/shop/470.catalog")
	check(t, os.MkdirAll(filepath.Dir(file), 0o755))
	check(t, os.WriteFile(file, []byte(text), 0o644))
	b := newBench(t, Options{StateDir: dir})
	b.join("shop", number("n", 1))
	b.want("1", "shop.n")
	b.Close()
	if got, _ := os.ReadFile(file); string(got) != text {
		t.Errorf("the file now holds %q", got)
	}
}

func TestForgetting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const day = 24 * time.Hour
		o := Options{StateDir: t.TempDir()}
		b := newBench(t, o)
		f := b.join("shop", number("logged", 1), number("unused", 1, "tea"))
		b.want("0:tea=1", "shop.unused")
		unused := b.desc("shop.unused")
		f.Leave()
		time.Sleep(6 * day)
		b.Close()
		b = newBench(t, o)
		wantText(t, b.listing(), "shop.logged")
		time.Sleep(2 * day)
		if b.listing() != "" || len(b.Statuses()) > 0 {
			t.Errorf("after 8 days there are %q and %v", b.listing(), b.Statuses())
		}
		for range 8 {
			b.want("none", "shop.logged") // as a pmlogger that is never restarted does
			time.Sleep(day)
		}
		synctest.Wait() // A sweep is due at the same instant.
		b.want("none", "shop.logged")
		files, _ := filepath.Glob(filepath.Join(o.StateDir, "*", "shop", "*"))
		if _, err := b.Desc(unused.PMID); !errors.Is(err, pcp.ErrPMID) || len(files) != 1 {
			t.Errorf("an unused metric gives %v, and the files are %v", err, files)
		}

		for _, want := range []error{ErrOwned, nil} {
			b.Close()
			b = newBench(t, o)
			if _, err := b.Join(Publisher{Name: "shop", User: User{UID: 7}}, new(fake)); !errors.Is(err, want) {
				t.Errorf("another user gets %v, want %v", err, want)
			}
			check(t, b.Release("shop"))
		}
	})
}
