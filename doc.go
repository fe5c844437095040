// Package pmda writes agents for Performance Co-Pilot (PCP) in pure Go.
//
// PCP's collector daemon, pmcd, gets every metric from an agent, or PMDA. This
// package speaks the protocol, and takes the flags and files, of the C library
// libpcp_pmda, so that a stock pmcd serves a Go program's metrics unchanged:
//
//	func main() {
//		agent := pmda.Agent{Name: "hello", Domain: 480}
//		agent.Main(func(ctx context.Context, reg *pmda.Registry) error {
//			return reg.Register(pmda.Func(pmda.Metric{Name: "hello.cpus", Help: "usable CPUs"}, runtime.NumCPU))
//		})
//	}
//
// # Running
//
// An [Agent] holds the settings. [Agent.Main] makes the whole program an agent.
// A program that has other work calls [Agent.Publish], which needs no installing,
// or [Agent.ListenAndServe] to be an agent of its own. [Agent.Connect] with
// [Conn.Serve] takes the steps one at a time.
//
// # Declaring metrics
//
// Each [Metric] is declared once, beside the function that reads it, whose
// result is its type. Names, ids and help need no files. A [Registry] holds the
// metrics in sources:
//
//   - [Func] is one value.
//   - [Group] is several values that are read together.
//   - [Table] has a row for each instance, such as each disk; a [Map] holds rows
//     that the program updates as it works.
//   - [Poller] reads servers in the background, and has a row for each.
//   - [Histogram] counts observations in buckets.
//   - [Queue] is a stream of event records.
//   - [Tree] finds its metrics at run time.
//
// An agent that none of these fit can implement [Handler].
//
// # Staying connected
//
// pmcd serves one request at a time, and drops an agent that is slow to start,
// is slow to answer or prints to standard output. Here none of those can happen:
// start-up runs while pmcd is answered, a callback that is slow or panics fails
// only its own [Source], and stray output goes to the log.
//
// Structs in this package may gain fields, so write their literals with field
// names. Package [github.com/pmdago/pmda/pmdatest] tests an agent without PCP.
package pmda
