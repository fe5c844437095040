package proc

import (
	"slices"
	"testing"
)

func TestDefaultPortIsNeverTried(t *testing.T) {
	got := Endpoints(func(name string) string { return map[string]string{"PCP_RUN_DIR": "/tree/run"}[name] })
	if !slices.Equal(got, []Endpoint{{"unix", "/tree/run/pmcd.socket"}}) {
		t.Errorf("got %v", got)
	}
}
