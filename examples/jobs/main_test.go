package main

import (
	"testing"

	"github.com/pmdago/pmda/pmdatest"
)

func TestLimit(t *testing.T) {
	srv := pmdatest.Start(t, agent, setup)
	root := srv.Client(pmdatest.User(0, 0))

	if err := pmdatest.StoreInstance(root, "jobs.limit", "mail", uint32(8)); err != nil {
		t.Fatal(err)
	}
	if got := pmdatest.FetchInstances[uint32](root, "jobs.limit")["mail"]; got != 8 {
		t.Errorf("limit = %d, want 8", got)
	}
	srv.CheckSchema("testdata/schema.json")
	srv.Check()
}
