package session

import (
	"testing"

	"github.com/pmdago/pmda/internal/host/transport"
)

func TestMemoryThatIsReleasedDuringAFetchIsNotKept(t *testing.T) {
	s := spareFetch{channel: new(transport.Channel)}
	defer s.stop()
	large := s.take()
	if s.keep(large, largeReply); s.take() != large {
		t.Fatal("the memory of a large reply was not kept")
	}
	s.release()
	if s.keep(large, 1); s.take() == large {
		t.Error("the memory was kept after its release")
	}
}
