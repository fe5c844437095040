package main

import (
	"os"
	"time"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// In the rows of own memory, a turn repeats a cycle of ten requests.
var footprintRows = []row{{
	id: "footprint/early", title: "Own memory after 200 requests", maxBytes: 2.5e6,
	measure: ownMemory, spec: plain(10, 10), rounds: 1, repeats: 20,
}, {
	id: "footprint/late", title: "Own memory over 100,000 requests of every kind", maxBytes: 2.5e6,
	measure: ownMemory, spec: plain(10, 10), rounds: 100, repeats: 1000,
}, {
	id: "footprint/start", title: "From start to first value",
	measure: oncePerProcess(firstFetch), spec: plain(10, 10), rounds: 21,
}, {
	id: "footprint/size", title: "Size of the executable",
	measure: executableSize,
}}

// ownMemory reports the most anonymous memory that each agent had resident after any round.
func ownMemory(l *lab, r row) result {
	return bytesResult(eachProgram(l, r, func(p program) (most float64) {
		s := l.start(p, r)
		for range r.rounds {
			s.turn((*session).requestCycle, r.repeats)
			s.awaitSavedIDs()
			most = max(most, memoryBytes(s.process.PID(), "RssAnon"))
		}
		return most
	})...)
}

func executableSize(l *lab, r row) result {
	return bytesResult(eachProgram(l, r, func(p program) float64 { return float64(must(os.Stat(p.argv[0])).Size()) })...)
}

// A lookup is a request other than a fetch, with the type of its reply.
type lookup struct {
	request []byte
	reply   pdu.Type
}

var (
	profileRequest = pdu.Append(nil, 0, &pdu.Profile{})
	clientEnd      = pdu.Append(nil, 0, &pdu.Error{Code: pcp.ErrNotConnected})
	lookups        = newLookups()
)

func newLookups() []lookup {
	id := pcp.NewPMID(workload.Domain, 0, 0)
	stored := new(pdu.Vector)
	stored.Reset(id, pcp.TypeUint64)
	stored.Instances = []int32{0}
	stored.AddNumber(1)
	encode := func(m pdu.Message) []byte { return pdu.Append(nil, 0, m) }
	return []lookup{
		{encode(&pdu.Traverse{Name: "bench"}), pdu.TypeNames},
		{encode(&pdu.Children{Name: "bench", WantStatus: true}), pdu.TypeNames},
		{encode(&pdu.Names{Names: []string{"bench.m0"}}), pdu.TypeIDs},
		{encode(&pdu.IDs{PMIDs: []pcp.PMID{id}}), pdu.TypeNames},
		{encode(&pdu.DescRequest{PMID: id}), pdu.TypeDesc},
		{encode(&pdu.TextRequest{Ident: uint32(id), Kind: pdu.TextOneLine | pdu.TextMetric}), pdu.TypeText},
		{listRequest, pdu.TypeInstances},
		{labelsRequest, pdu.TypeLabels},
		{encode(&pdu.Result{Vectors: []*pdu.Vector{stored}}), pdu.TypeError}, // no metric takes stores
	}
}

// requestCycle sends all that pmcd would for one client: a profile, one request of
// every kind, and word that the client has left. It is not timed.
func (s *session) requestCycle() time.Duration {
	must(s.out.Write(profileRequest))
	s.fetch()
	for _, l := range lookups {
		s.exchange(l.request)
		if got := s.reply.Type(); got != l.reply && (s.servesNames || got != pdu.TypeError) {
			failf("%s was answered with %s", pdu.Describe(l.request), pdu.Describe(s.reply))
		}
	}
	must(s.out.Write(clientEnd))
	return 0
}
