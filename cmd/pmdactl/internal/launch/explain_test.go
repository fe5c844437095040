package launch

import "testing"

func TestWarningsKeepsOnlyThoseLevels(t *testing.T) {
	const (
		quiet = `2026/01/02 03:04:05 INFO no WARN here
time=2026-01-02T03:04:05Z level=INFO msg="level=ERROR"
`
		loud = `2026/01/02 03:04:05 WARN row left out
time=2026-01-02T03:04:05Z level=ERROR msg=failed
{"time":"2026-01-02T03:04:05Z","level":"WARN","msg":"slow"}`
	)
	if got := warnings(quiet + loud + "\n" + quiet); got != loud {
		t.Errorf("got %q, want %q", got, loud)
	}
}
