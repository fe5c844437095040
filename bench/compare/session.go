package main

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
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

	fetchRequest []byte
	reply        pdu.PDU // the latest
}

// start runs p in a new tree, ready to serve r.
func (l *lab) start(p program, r row) (*session, error) {
	tree, err := l.newTree(r.spec)
	if err != nil {
		return nil, err
	}
	if r.saved > 0 {
		if err := writeSavedIDs(tree, r); err != nil {
			return nil, err
		}
	}
	s := &session{program: p, tree: tree, checker: newChecker(r)}
	s.fetchRequest = pdu.Append(nil, 0, &pdu.Fetch{PMIDs: s.pmids})
	s.started = time.Now()
	if s.process, s.channel, err = r.over.launch(tree, l.command(tree, p.argv...)); err != nil {
		return nil, s.explain(err)
	}
	l.onCleanup(func() error {
		_ = s.close() // the measurement may have hung up already
		return nil
	})
	return s, s.within(pcplab.Timeout, s.handshake)
}

func (s *session) handshake() error {
	if _, err := pdu.ReadCreds(s.in); err != nil {
		return err
	}
	var profile pdu.Profile
	if s.profile != nil {
		profile.InDoms = []pdu.InDomProfile{{InDom: inDom, Exclude: true, Except: s.profile}}
	}
	_, err := s.out.Write(pdu.Append(pdu.Append(nil, 0, &pdu.Creds{Version: pdu.Version}), 0, &profile))
	return err
}

// within runs f, and kills the agent if that takes longer than limit.
func (s *session) within(limit time.Duration, f func() error) error {
	var late atomic.Bool
	timer := time.AfterFunc(limit, func() {
		late.Store(true)
		_ = s.process.Signal(syscall.SIGKILL) // it may have just ended
	})
	defer timer.Stop()
	err := f()
	if late.Load() {
		err = errTooSlow
	}
	return s.explain(err)
}

// explain adds the agent's name and log to an error.
func (s *session) explain(err error) error {
	if err == nil {
		return nil
	}
	log, _ := os.ReadFile(filepath.Join(s.tree.LogDir(), "bench.log")) // there may be none
	if s.process != nil {
		log = append(log, s.process.Output()...)
	}
	return fmt.Errorf("%s agent: %w\n%s", s.name, err, strings.TrimSpace(string(log)))
}

// ask times a request until its reply is in s.reply. If the agent says to try
// again, as it does while it starts, the clock runs on.
func (s *session) ask(request []byte) (time.Duration, error) {
	start := time.Now()
	for {
		if err := s.exchange(request); err != nil {
			return 0, err
		}
		took := time.Since(start)
		switch code := refusal(s.reply); code {
		case 0:
			return took, nil
		case pcp.ErrAgain:
			s.refused++
			time.Sleep(time.Millisecond)
		default:
			return 0, code
		}
	}
}

// exchange reads as pmcd does: first the header, and then the rest.
func (s *session) exchange(request []byte) error {
	if _, err := s.out.Write(request); err != nil {
		return err
	}
	s.reply = slices.Grow(s.reply[:0], pdu.HeaderSize)[:pdu.HeaderSize]
	if _, err := io.ReadFull(s.in, s.reply); err != nil {
		return err
	}
	size := binary.BigEndian.Uint32(s.reply)
	if size < pdu.HeaderSize || size > pdu.MaxResult {
		return fmt.Errorf("a reply of %d bytes", size)
	}
	s.reply = slices.Grow(s.reply, int(size)-pdu.HeaderSize)[:size]
	_, err := io.ReadFull(s.in, s.reply[pdu.HeaderSize:])
	return err
}

// A request is timed, and then its reply is checked.
type request func(*session) (time.Duration, error)

func (s *session) fetch() (time.Duration, error) {
	took, err := s.ask(s.fetchRequest)
	if err != nil {
		return 0, err
	}
	return took, s.checkFetch()
}

// checkFetch checks s.reply. Where the agent chooses the ids, it must first ask whose they are.
func (s *session) checkFetch() error {
	result := s.reply
	if s.needsList() {
		s.reply = nil
		if _, err := s.list(); err != nil {
			return err
		}
		s.reply = result
	}
	return s.checkResult(result)
}

func (s *session) list() (time.Duration, error) {
	took, err := s.ask(listRequest)
	if err != nil {
		return 0, err
	}
	return took, s.checkList(s.reply)
}

func (s *session) labels() (time.Duration, error) {
	took, err := s.ask(labelsRequest)
	if err != nil {
		return 0, err
	}
	return took, s.checkLabels(s.reply)
}

// turn returns the mean time of n requests.
func (s *session) turn(ask request, n int) (time.Duration, error) {
	var total time.Duration
	err := s.within(pcplab.Timeout, func() error {
		for range n {
			took, err := ask(s)
			if err != nil {
				return err
			}
			total += took
		}
		return nil
	})
	return total / time.Duration(n), err
}

// hangUp closes the channel and waits for the agent to exit.
func (s *session) hangUp() error {
	if err := s.close(); err != nil {
		return err
	}
	return s.process.Wait()
}
