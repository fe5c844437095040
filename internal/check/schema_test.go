package check_test

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/pmdago/pmda/internal/check"
	"github.com/pmdago/pmda/pcp"
)

// fixture is a file of the first version, which must stay readable.
const fixture = "testdata/schema-v1.json"

func loadFixture(t *testing.T) *check.Schema {
	t.Helper()
	s, err := check.LoadSchema(fixture)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func read(t testing.TB, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, text string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "schema.json")
	if err := os.WriteFile(path, []byte(text), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestSavedSchemaIsTheFixture(t *testing.T) {
	t.Parallel()
	path := write(t, "")
	if err := run(t, check.Options{}, func(*faultyAgent) {}).Schema.Save(path); err != nil {
		t.Fatal(err)
	}
	if got := read(t, path); got != read(t, fixture) {
		t.Errorf("saved:\n%s", got)
	}
}

func TestSaveKeepsAFileThatIsNoSchema(t *testing.T) {
	t.Parallel()
	path := write(t, "package main\n")
	if err := loadFixture(t).Save(path); err == nil || !strings.Contains(err.Error(), "is no usable schema") || read(t, path) != "package main\n" {
		t.Errorf("got %v, and the file holds %q", err, read(t, path))
	}
}

func TestSchemaAsPeopleSaveIt(t *testing.T) {
	t.Parallel()
	text := "\ufeff\r\n" + strings.NewReplacer("\n", " \r\n\r\n", `"count"`, `" count "`).Replace(read(t, fixture))
	if got, err := check.LoadSchema(write(t, text)); !reflect.DeepEqual(got, loadFixture(t)) {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestSchemaWithEarlierSpellingOfUnits(t *testing.T) {
	s, err := check.LoadSchema(write(t, `{"version": 1, "domain": 480, "metrics": [
		{"name": "a.heat", "id": "0.0", "type": "float64", "indom": "none", "semantics": "instant", "units": "°C"}]}`))
	if err != nil || s.Metrics[0].Units != pcp.Celsius.String() {
		t.Errorf("got %+v, %v", s, err)
	}
}

func TestBadSchemasNameTheCause(t *testing.T) {
	t.Parallel()
	for _, tc := range []struct{ old, new, want string }{
		{`"version": 1`, `"version": 2`, "version 2"},
		{`"version": 1,`, ``, `no "version"`},
		{`400`, `0`, `"domain" is 0`},
		{`400`, `"400"`, `"domain" holds a JSON string, which is no int`},
		{`"metrics"`, `"metric"`, `no "metrics"`},
		{`"id":"1.1",`, ``, `metric 2 ("fake.disk.model") has no "id"`},
		{`disk.size`, `count`, `"fake.count" twice`},
		{`"Gbyte"}`, `"Gbyte"},`, "line 8"},
		{`{`, "\xff\xfe{\x00", "UTF-8"},
	} {
		_, err := check.LoadSchema(write(t, strings.Replace(read(t, fixture), tc.old, tc.new, 1)))
		if err == nil || !strings.Contains(err.Error(), tc.want) {
			t.Errorf("with %s for %s: got %v, want %q", tc.new, tc.old, err, tc.want)
		}
	}
}

func TestCompareNamesTheNewOwnerOfAnID(t *testing.T) {
	t.Parallel()
	later := loadFixture(t)
	later.Domain, later.Metrics[0].Name = 401, "fake.total"
	var got []string
	for _, f := range loadFixture(t).Compare(later) {
		got = append(got, f.Problem)
	}
	if want := []string{"its domain changed from 400 to 401", "it is gone, and its id 0.0 belongs to fake.total", "it is new"}; !reflect.DeepEqual(got, want) {
		t.Errorf("got %q", got)
	}
}

func FuzzSchema(f *testing.F) {
	f.Add(read(f, fixture))
	f.Add(`{"version":1,"domain":1,"metrics":[{}]}`)
	f.Add(`[`)
	f.Fuzz(func(t *testing.T, text string) {
		path := write(t, text)
		first, err := check.LoadSchema(path)
		if err != nil {
			return
		}
		if err := first.Save(path); err != nil {
			t.Fatal(err)
		}
		if second, err := check.LoadSchema(path); err != nil || len(first.Compare(second)) > 0 {
			t.Errorf("%+v came back as %+v, %v", first, second, err)
		}
	})
}
