// Package pmdatest tests an agent under go test, with no PCP and no root. It
// plays pmcd over the real protocol, in memory, so a test sees what pminfo and
// pmlogger would.
//
//	func TestAgent(t *testing.T) {
//		srv := pmdatest.Start(t, agent, setup) // what main gives to agent.Main
//		if got := pmdatest.Fetch[int](srv.Client(), "acme.workers"); got != 4 {
//			t.Errorf("acme.workers = %d, want 4", got)
//		}
//		srv.Check()
//	}
//
// A call that returns no error ends the test with Fatalf when it fails, so make
// such calls from the test's goroutine. The others, such as [Store] and
// [Client.FetchError], may be made from any.
package pmdatest

// TB is the part of [testing.TB] that this package uses. Fatalf must not return.
type TB interface {
	Helper()
	Cleanup(func())
	Failed() bool
	Logf(format string, args ...any)
	Errorf(format string, args ...any)
	Fatalf(format string, args ...any)
}
