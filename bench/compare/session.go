package main

import (
	"encoding/binary"
	"errors"
	"io"
	"slices"
	"syscall"
	"time"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/testing/pcplab"
	"github.com/pmdago/pmda/pcp"
)

var (
	inDom = pcp.NewInDomID(workload.Domain, 0)

	listRequest   = pdu.Append(nil, 0, &pdu.InstanceRequest{Query: pcp.InstanceQuery{InDom: inDom, ID: pcp.NoInstance}})
	labelsRequest = pdu.Append(nil, 0, &pdu.LabelRequest{Ident: uint32(inDom), Level: pcp.LevelInstances})

	errTooSlow = errors.New("stopped for taking too long")
)

// A session plays pmcd to one running agent.
type session struct {
	channel
	checker
	program
	tree    *pcplab.Tree
	process *pcplab.Process
	started time.Time
	saved   int // how many ids it found saved

	fetchRequest []byte
	reply        pdu.PDU // the latest
}

// start runs p in a new tree, ready to serve r.
func (l *lab) start(p program, r row) *session {
	s := &session{program: p, tree: l.newTree(r.spec), checker: newChecker(r), saved: r.saved}
	if r.saved > 0 {
		writeSavedIDs(s.tree, r)
	}
	s.fetchRequest = pdu.Append(nil, 0, &pdu.Fetch{PMIDs: s.pmids})
	s.started = time.Now()
	s.process, s.channel = r.over.launch(s.tree, l.command(s.tree, p.argv...))
	l.Cleanup(s.close)
	s.within(pcplab.Timeout, s.handshake)
	return s
}

func (s *session) handshake() {
	must(pdu.ReadCreds(s.in))
	var profile pdu.Profile
	if s.profile != nil {
		profile.InDoms = []pdu.InDomProfile{{InDom: inDom, Exclude: true, Except: s.profile}}
	}
	must(s.out.Write(pdu.Append(pdu.Append(nil, 0, &pdu.Creds{Version: pdu.Version}), 0, &profile)))
}

func (s *session) within(limit time.Duration, f func()) { within(limit, s.name, s.process, f) }

// within runs f, and kills the process that it waits for if that takes longer than limit.
func within(limit time.Duration, name string, p *pcplab.Process, f func()) {
	timer := time.AfterFunc(limit, func() { _ = p.Signal(syscall.SIGKILL) }) // it may have just ended
	err := catch(f)
	if !timer.Stop() {
		err = errTooSlow
	}
	if err != nil {
		failf("%s: %w", name, err)
	}
}

// ask times a request until its reply is in s.reply. If the agent says to try
// again, as it does while it starts, the clock runs on.
func (s *session) ask(request []byte) time.Duration {
	for start := time.Now(); ; time.Sleep(time.Millisecond) {
		s.exchange(request)
		took := time.Since(start)
		switch code := refusal(s.reply); code {
		case 0:
			return took
		case pcp.ErrAgain:
			s.refused++
		default:
			check(code)
		}
	}
}

// exchange reads as pmcd does: first the header, and then the rest.
func (s *session) exchange(request []byte) {
	must(s.out.Write(request))
	s.reply = slices.Grow(s.reply[:0], pdu.HeaderSize)[:pdu.HeaderSize]
	must(io.ReadFull(s.in, s.reply))
	size := binary.BigEndian.Uint32(s.reply)
	if size < pdu.HeaderSize || size > pdu.MaxResult {
		failf("a reply of %d bytes", size)
	}
	s.reply = slices.Grow(s.reply, int(size)-pdu.HeaderSize)[:size]
	must(io.ReadFull(s.in, s.reply[pdu.HeaderSize:]))
}

// A request is timed, and then its reply is checked.
type request func(*session) time.Duration

// budgetRefill is how long an agent must be idle to get back all its time for slow collectors.
// Without that time it may rightly answer with its last reading.
const budgetRefill = 400 * time.Millisecond

func (s *session) fetch() time.Duration {
	took := s.ask(s.fetchRequest)
	if s.checkFetch(); took > budgetRefill {
		time.Sleep(budgetRefill)
	}
	return took
}

// checkFetch checks s.reply. Where the agent chooses the ids, it must first ask whose they are.
func (s *session) checkFetch() {
	result := s.reply
	if s.needsList() {
		s.reply = nil
		s.list()
		s.reply = result
	}
	check(s.checkResult(result))
}

func (s *session) list() time.Duration {
	took := s.ask(listRequest)
	check(s.checkList(s.reply))
	return took
}

func (s *session) labels() time.Duration {
	took := s.ask(labelsRequest)
	check(s.checkLabels(s.reply))
	return took
}

// turn returns the mean time of n requests.
func (s *session) turn(ask request, n int) time.Duration {
	var total time.Duration
	s.within(pcplab.Timeout, func() {
		for range n {
			total += ask(s)
		}
	})
	return total / time.Duration(n)
}
