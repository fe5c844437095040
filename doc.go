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
// Each metric is declared once: by a field of a struct, or as a [Metric] beside the
// function that reads it. Names, ids and help need no files. A [Registry] holds the
// metrics in sources:
//
//   - [Func] is one value.
//   - [Group] is several values that are read together.
//   - [Table] has a row for each instance, such as each disk; a [Map] or a
//     [KeyedMap] holds rows that the program updates as it works.
//   - [Poller] reads servers in the background, and has a row for each.
//   - [Histogram] counts observations in buckets.
//   - [Queue] is a stream of event records.
//   - [Tree] finds its metrics at run time.
//
// An agent that none of these fit can implement [Handler].
//
// # Struct tags
//
// A Group, Table or Poller with a Prefix, and [KeyedMap.Source], serve the fields of
// their rows, which are structs or pointers to them:
//
//	type disk struct {
//		Name  string `pcp:"disk,instance"`
//		Reads uint64 `pcp:",counter,count" help:"reads completed"`
//		Free  *int64 `pcp:"space.free,bytes" help:"room left, if it is mounted"`
//	}
//
// A field is served if it is exported or has one of these tags, unless its tag is
// pcp:"-". The tag begins with the name below the prefix, by default the field's
// in snake case. Options follow in any order:
//
//	counter, instant, discrete  the semantics
//	bytes, ms, count/s, ...     the units, as [pcp.ParseUnits] reads them
//	id=CLUSTER.ITEM             pins the PMID
//	label                       the field is a label of its row, and not a metric
//	instance                    it is a label, and a part of the instance's name
//	key=NAME                    the label of a map's keys, by default the map's name
//
// What a field gives depends on its type:
//
//   - A number, bool, string, []byte or [sync/atomic] number is a metric. A
//     [time.Duration] is in nanoseconds, and a [time.Time] in seconds since 1970.
//   - A nil pointer, an invalid Null of database/sql and a zero time have no value.
//   - A [Histogram] gives the metrics of [Histogram.Source].
//   - A struct's fields are served below its name, or in its place if it is embedded.
//   - A slice of structs, or a map, is a table with an instance domain of its name.
//     Its instances are called "PARENT::OWN", after the row that holds it and their
//     own keys or instance fields, and they have that row's labels. If no field names
//     that row, its name is a label, called as the last part of its InDom's name.
//
// Any other type, and a wrong tag, is an error at registration that names the field.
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
