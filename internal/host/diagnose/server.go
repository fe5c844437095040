// Package diagnose lets root look inside a running agent: at the record of its
// collectors, its goroutines' stacks, and its profiles.
//
// Any client of pmcd could ask for those, so they do not pass through pmcd. Asked
// that way, the agent only opens an abstract unix socket for a few seconds, on which
// it answers root and its own user. Until then it has no socket and no goroutine.
package diagnose

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"runtime/debug"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"time"

	"github.com/pmdago/pmda/internal/host/transport"
	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/pcp"
)

// A Kind is what a request asks for.
type Kind string

// The kinds.
const (
	Collectors Kind = "collectors"
	Stacks     Kind = "stacks"
	Heap       Kind = "heap"
	CPU        Kind = "cpu"
)

// A connection carries three JSON values: an empty reply that admits the peer, a
// request, and its reply. Later releases may add fields and kinds.
type (
	request struct {
		Kind     Kind          `json:"kind"`
		Duration time.Duration `json:"duration,omitempty"` // of a CPU profile
	}
	reply struct {
		Error      string            `json:"error,omitempty"`
		Data       []byte            `json:"data,omitempty"`
		Collectors []about.Collector `json:"collectors,omitempty"`
	}
)

const (
	listenTime = 10 * time.Second
	// peerTimeout is for each message. It allows for a fetch between the first two.
	peerTimeout = time.Minute
	maxRequest  = 1 << 10
)

// A Server answers for one agent. It is safe for concurrent use.
type Server struct {
	Collectors func() []about.Collector
	// Timed is raised while a peer is connected, so that the calls of a fetch that it makes are timed.
	Timed *atomic.Int32

	mu       sync.Mutex        // guards the fields below
	listener *net.UnixListener // nil while closed
	until    time.Time
}

// Open returns the address of the socket, which it opens or keeps open.
func (s *Server) Open() (address string, err error) {
	if runtime.GOOS != "linux" {
		return "", pcp.ErrNotImplemented
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listener == nil {
		// The name is random so that nobody can take it first. Package crypto/rand would cost every agent memory.
		s.listener, err = net.ListenUnix("unix", &net.UnixAddr{Name: fmt.Sprint(about.SocketPrefix, rand.Uint64())})
		if err != nil {
			return "", err
		}
		go s.acceptFrom(s.listener)
	}
	s.until = time.Now().Add(listenTime)
	return s.listener.Addr().String(), s.listener.SetDeadline(s.until)
}

func (s *Server) acceptFrom(l *net.UnixListener) {
	for {
		conn, err := l.Accept()
		if err == nil {
			s.admit(conn)
		} else if s.closeAfter(err) {
			return
		}
	}
}

// closeAfter closes the listener, unless it timed out just as Open gave it longer.
func (s *Server) closeAfter(err error) (closed bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if errors.Is(err, os.ErrDeadlineExceeded) && time.Now().Before(s.until) {
		return false
	}
	_ = s.listener.Close()
	s.listener = nil
	return true
}

// admit hangs up on other users at once, so that they can make the agent hold nothing.
func (s *Server) admit(conn net.Conn) {
	if uid, err := transport.PeerUser(conn); err != nil || uid != 0 && uid != os.Geteuid() {
		_ = conn.Close()
		return
	}
	go s.serve(conn)
}

func (s *Server) serve(conn net.Conn) {
	defer conn.Close()
	s.Timed.Add(1)
	defer s.Timed.Add(-1)
	_ = conn.SetDeadline(time.Now().Add(peerTimeout))
	var r request
	if json.NewEncoder(conn).Encode(reply{}) != nil || json.NewDecoder(io.LimitReader(conn, maxRequest)).Decode(&r) != nil {
		return
	}
	var answer reply
	if r.Kind == Collectors {
		answer.Collectors = s.Collectors()
	} else {
		defer debug.FreeOSMemory() // Making a profile takes more memory than a small agent has.
		var profile bytes.Buffer
		if err := writeProfile(&profile, r, conn); err != nil {
			answer.Error = err.Error()
		}
		answer.Data = profile.Bytes()
	}
	_ = conn.SetDeadline(time.Now().Add(peerTimeout))
	_ = json.NewEncoder(conn).Encode(answer) // The peer may have given up.
}

func writeProfile(w io.Writer, r request, peer net.Conn) error {
	switch r.Kind {
	case Stacks:
		const asInPanic = 2
		return pprof.Lookup("goroutine").WriteTo(w, asInPanic)
	case Heap:
		return writeHeapProfile(w)
	case CPU:
		if err := pprof.StartCPUProfile(w); err != nil {
			return err
		}
		defer pprof.StopCPUProfile()
		_ = peer.SetDeadline(time.Now().Add(r.Duration))
		_, _ = io.Copy(io.Discard, peer) // This ends at the deadline, or sooner if the peer hangs up.
		return nil
	default:
		return fmt.Errorf("the agent cannot give %.40q", r.Kind)
	}
}
