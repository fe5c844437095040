package hub

import (
	"bytes"
	"flag"
	"io"
	"log/slog"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
)

func parse(args ...string) (*Command, error) {
	fs := flag.NewFlagSet("pmdahub", flag.ContinueOnError)
	fs.SetOutput(io.Discard)
	c := NewCommand(fs)
	return c, c.Agent.Parse(fs, args)
}

func TestFlags(t *testing.T) {
	c, err := parse("--allow", "root, 7,@8", "--allow", "no-such-user", "--bind", "my-db=9", "--bind", "my.db=@10", "--record", "web,my-db,my_db")
	if err != nil {
		t.Fatal(err)
	}
	var log bytes.Buffer
	want := services.Access{
		Allow: &services.Accounts{Users: []int{0, 7}, Groups: []int{8}},
		Bound: map[string]services.Accounts{"my_db": {Users: []int{9}, Groups: []int{10}}},
	}
	if got := c.access.resolve(slog.New(slog.NewTextHandler(&log, nil))); !reflect.DeepEqual(got, want) {
		t.Errorf("access is %+v, with %+v allowed", got, got.Allow)
	}
	if !strings.Contains(log.String(), "no-such-user") || !slices.Equal(c.record, []string{"web", "my_db"}) {
		t.Errorf("%v are recorded, and the log has %q", c.record, &log)
	}
}

func TestBadFlags(t *testing.T) {
	for args, want := range map[string]string{
		"-r 9a": "must be a letter", "--allow ,": "at least one user", "--bind shop": "at least one user",
		"--bind control=root": "reserved", "--record control": "reserved", "--forget-after 1ms": "at least 1s", "--timeout soon": "invalid duration",
	} {
		if _, err := parse(strings.Fields(args)...); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %q", args, err, want)
		}
	}
}
