package pmcd

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/pmdago/pmda/internal/protocol/about"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

// A peer is what answers a client: an agent, or a real pmcd.
type peer interface {
	// ask returns a message of type want, or an error.
	ask(ctx context.Context, c *Client, request pdu.Message, want pdu.Type) (pdu.Message, error)
	leave(c *Client)
}

// A Client makes requests, as one monitoring tool does. It is safe for
// concurrent use.
type Client struct {
	peer      peer
	number    int32
	namespace Namespace
	attrs     Attributes // those not yet sent; guarded by the peer's lock
	changes   atomic.Uint32

	mu             sync.Mutex // guards the fields below
	profile        []pdu.InDomProfile
	profileChanged bool
}

func ask[Answer pdu.Message](ctx context.Context, c *Client, request pdu.Message, want pdu.Type) (Answer, error) {
	m, err := c.peer.ask(ctx, c, request, want)
	answer, _ := m.(Answer)
	return answer, err
}

// IsRefusal reports whether err is just the answer to one request, rather than
// a breach of the protocol or the end of the connection.
func IsRefusal(err error) bool {
	_, refused := errors.AsType[pcp.Error](err)
	return refused && !IsDrop(err)
}

// IsDrop reports whether err means that the connection is over.
func IsDrop(err error) bool {
	_, dropped := errors.AsType[*DropError](err)
	return dropped
}

// Close ends the client's context.
func (c *Client) Close() { c.peer.leave(c) }

// Changes returns the notices, such as [pdu.NamesChanged], that fetches have
// brought since the last call.
func (c *Client) Changes() uint32 { return c.changes.Swap(0) }

// SetProfile limits later fetches. With no entries it selects every instance.
func (c *Client) SetProfile(entries ...pdu.InDomProfile) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(entries)+len(c.profile) > 0 {
		c.profile, c.profileChanged = entries, true
	}
}

// Only returns the profile entry that selects just the given instances.
func Only(indom pcp.InDomID, instances ...int32) pdu.InDomProfile {
	return pdu.InDomProfile{InDom: indom, Exclude: true, Except: instances}
}

func (c *Client) takeProfile() (profile *pdu.Profile, changed bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	changed, c.profileChanged = c.profileChanged, false
	return &pdu.Profile{InDoms: c.profile}, changed
}

// Desc returns a metric's descriptor.
func (c *Client) Desc(ctx context.Context, id pcp.PMID) (pcp.Desc, error) {
	answer, err := ask[*pdu.Desc](ctx, c, &pdu.DescRequest{PMID: id}, pdu.TypeDesc)
	if err != nil {
		return pcp.Desc{}, err
	}
	if answer.Desc.PMID != id {
		return pcp.Desc{}, mismatch(id, answer.Desc.PMID)
	}
	return answer.Desc, nil
}

// maxFetch keeps a request within the 64 KiB that pmcd takes from a client.
const maxFetch = 16000

// Fetch returns one vector for each id, in order. As in pmcd, a refusal of the
// whole request becomes the code of every vector.
func (c *Client) Fetch(ctx context.Context, ids ...pcp.PMID) (*pdu.Result, error) {
	whole := new(pdu.Result)
	for batch := range slices.Chunk(ids, maxFetch) {
		result, err := ask[*pdu.Result](ctx, c, &pdu.Fetch{PMIDs: batch}, pdu.TypeResult)
		if code, _ := errors.AsType[pcp.Error](err); IsRefusal(err) {
			for _, id := range batch {
				whole.Vectors = append(whole.Vectors, &pdu.Vector{PMID: id, Code: code})
			}
			continue
		}
		if err != nil {
			return nil, err
		}
		for i, v := range result.Vectors {
			if v.PMID != batch[i] {
				return nil, mismatch(batch[i], v.PMID)
			}
		}
		whole.Seconds, whole.Fraction = result.Seconds, result.Fraction
		whole.Vectors = append(whole.Vectors, result.Vectors...)
	}
	return whole, nil
}

// Samples fetches and decodes one metric. Its error code becomes the error.
func (c *Client) Samples(ctx context.Context, desc pcp.Desc) ([]pcp.Sample, error) {
	result, err := c.Fetch(ctx, desc.PMID)
	if err != nil {
		return nil, err
	}
	if code := result.Vectors[0].Code; code < 0 {
		return nil, code
	}
	return result.Vectors[0].Samples(desc.Type)
}

// Store sends samples in one request.
func (c *Client) Store(ctx context.Context, samples ...pcp.Sample) error {
	request, err := pdu.NewStore(samples)
	if err == nil {
		_, err = c.peer.ask(ctx, c, request, pdu.TypeError)
	}
	return err
}

// Instances lists an instance domain.
func (c *Client) Instances(ctx context.Context, indom pcp.InDomID) ([]pcp.Instance, error) {
	return c.instances(ctx, pcp.InstanceQuery{InDom: indom, ID: pcp.NoInstance})
}

// InstanceID looks an instance up by name.
func (c *Client) InstanceID(ctx context.Context, indom pcp.InDomID, name string) (int32, error) {
	inst, err := c.instance(ctx, pcp.InstanceQuery{InDom: indom, ID: pcp.NoInstance, Name: name})
	return inst.ID, err
}

// InstanceName looks an instance up by id.
func (c *Client) InstanceName(ctx context.Context, indom pcp.InDomID, id int32) (string, error) {
	inst, err := c.instance(ctx, pcp.InstanceQuery{InDom: indom, ID: id})
	return inst.Name, err
}

func (c *Client) instance(ctx context.Context, q pcp.InstanceQuery) (pcp.Instance, error) {
	if q.All() {
		return pcp.Instance{}, pcp.ErrInstance
	}
	found, err := c.instances(ctx, q)
	if err != nil {
		return pcp.Instance{}, err
	}
	if len(found) != 1 {
		return pcp.Instance{}, fmt.Errorf("%w: %d instances answer a lookup of one", pdu.ErrMalformed, len(found))
	}
	return found[0], nil
}

func (c *Client) instances(ctx context.Context, q pcp.InstanceQuery) ([]pcp.Instance, error) {
	answer, err := ask[*pdu.Instances](ctx, c, &pdu.InstanceRequest{Query: q}, pdu.TypeInstances)
	if err != nil {
		return nil, err
	}
	if answer.InDom != q.InDom {
		return nil, mismatch(q.InDom, answer.InDom)
	}
	return answer.Instances, nil
}

// Help returns both texts about a metric or an instance domain. One that the
// peer refuses is empty.
func (c *Client) Help(ctx context.Context, s pcp.Subject) (oneLine, long string, err error) {
	if oneLine, err = c.text(ctx, s, pdu.TextOneLine); err != nil {
		return "", "", err
	}
	long, err = c.text(ctx, s, pdu.TextLong)
	return oneLine, long, err
}

// About asks an agent to describe itself. The domain matters only if the peer is
// a pmcd. The result is nil, with no error, for a foreign agent: one in another
// language, or from before agents did this.
func (c *Client) About(ctx context.Context, domain int) (*about.Agent, error) {
	text, err := c.askOurs(ctx, about.Request(domain))
	if err != nil {
		return nil, err
	}
	self, err := about.Decode(text)
	if errors.Is(err, about.ErrForeign) {
		return nil, nil
	}
	return self, err
}

// DiagnosticSocket has an agent open its diagnostic socket, and returns the address.
// The error is [about.ErrForeign] for an agent that has none.
func (c *Client) DiagnosticSocket(ctx context.Context, domain int) (string, error) {
	address, err := c.askOurs(ctx, about.SocketRequest(domain))
	if err == nil && !strings.HasPrefix(address, about.SocketPrefix) {
		return "", about.ErrForeign
	}
	return address, err
}

// askOurs asks what only this library's agents know. Another's refusal gives no text, and no error.
func (c *Client) askOurs(ctx context.Context, request *pdu.TextRequest) (string, error) {
	answer, err := ask[*pdu.Text](ctx, c, request, pdu.TypeText)
	switch {
	case IsRefusal(err) && !errors.Is(err, pcp.ErrAgain) && !errors.Is(err, pcp.ErrNoAgent):
		return "", nil
	case err != nil:
		return "", err
	}
	return answer.Text, nil
}

func (c *Client) text(ctx context.Context, s pcp.Subject, length int32) (string, error) {
	request := &pdu.TextRequest{Ident: uint32(s.PMID), Kind: length | pdu.TextMetric}
	if s.Level == pcp.LevelInDom {
		request = &pdu.TextRequest{Ident: uint32(s.InDom), Kind: length | pdu.TextInDom}
	}
	answer, err := ask[*pdu.Text](ctx, c, request, pdu.TypeText)
	switch {
	case IsRefusal(err):
		return "", nil
	case err != nil:
		return "", err
	}
	return answer.Text, nil
}
