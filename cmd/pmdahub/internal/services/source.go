package services

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/state/instcache"
	"github.com/pmdago/pmda/pcp"
)

// A Source is one process of a service, as a receiver presents it. Its metric,
// domain and instance ids are its own, and need last only as long as it does:
// the table gives clients other ids, which it keeps by name.
//
// Tell and Close may be called at any time, and must not block. Calls of the
// other methods never overlap. The table trusts nothing that they return.
type Source interface {
	// Describe returns all that the process serves, by names below the service's, or
	// nil if that is as it was last described. While the process is starting, the error is pcp.ErrAgain.
	Describe(Call) (*pdu.Description, error)

	// Fetch returns a vector for each metric asked for, in order. The vectors
	// must stay unchanged until the next Fetch.
	Fetch(Call, Request) (Reply, error)

	// Instances lists a domain. It is called when a fetch brings an id that the
	// last list lacked, and when a client asks. An id must not pass to another
	// name, unless it is Fixed. The series without labels has the name "".
	Instances(Call, pcp.InDomID) ([]pdu.Row, error)

	// Labels returns the labels of a domain's instances.
	Labels(Call, pcp.InDomID) ([]pcp.LabelSet, error)

	// Store sets values, or returns pcp.ErrPermission.
	Store(Call, []pcp.Sample) error

	// Tell passes on something that the service's author should know.
	Tell(text string)

	// Close says that the table has dropped the process, and why. It is not
	// called for [Process.Leave].
	Close(reason error)
}

// What a Source's error may wrap, beside a [pcp.Error] for clients.
var (
	ErrGone = errors.New("the process has gone")
	ErrLate = fmt.Errorf("no answer in time: %w", pcp.ErrAgain)
)

// A Call says for whom, and by when, a Source is to answer.
type Call struct {
	Client   *pmda.Client // nil if the hub asks for itself
	Deadline time.Time

	// Context is that of the client's request, with the agent's budget for waiting. It may be nil.
	Context context.Context

	// Alone says that no other Source is being asked, so this one may hold on to its thread.
	Alone bool

	cursor *instcache.Cursor // numbers the instances that a pushedSource is asked about
}

// A Request asks a Source for values.
type Request struct {
	PMIDs []pcp.PMID

	// cursors has one for each metric of a pushedSource. Where it is nil, clients know the
	// metric without instances, and get only the value of the series that has no labels.
	cursors []*instcache.Cursor

	// Skip lists instances that the client does not want. A Source may ignore it.
	Skip []Skip

	// Missing says that the client also wants metrics that the last description
	// lacked, so the process should look for new ones.
	Missing bool

	// Aside says that the vectors of the last Fetch may still be in use, and must stay unchanged.
	Aside bool
}

// A Skip is some instances of one domain.
type Skip struct {
	InDom     pcp.InDomID
	Instances []int32
}

// A Reply holds a Source's values.
type Reply struct {
	Vectors []*pdu.Vector

	// Changed has the table call Describe before it reads the values.
	Changed bool

	// LabelsChanged tells clients to read labels again.
	LabelsChanged bool
}
