package socket

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"

	"github.com/pmdago/pmda"
	"github.com/pmdago/pmda/cmd/pmdahub/internal/services"
	"github.com/pmdago/pmda/internal/guard/client"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/internal/protocol/publish"
	"github.com/pmdago/pmda/pcp"
)

// A source is one connection, as a [services.Source]. The table makes one request
// at a time, which guards all fields but clients.
type source struct {
	link          *link
	name          string // as the service spells it
	wantsIdentity bool

	// Values go on to pmcd from where they were read, so other replies are read elsewhere.
	values, aside, others buffer
	relay                 pdu.Relay
	request               pdu.Fetch

	revision uint64
	probe    pcp.PMID
	profile  []pdu.InDomProfile // that the service holds
	changes  int64              // that a reply which was lost may have announced

	mu      sync.Mutex // guards clients
	clients map[int32]acquaintance
}

// An acquaintance is a client that the service has met.
type acquaintance struct {
	*pmda.Client
	forget func() bool // stops the wait for it to leave
}

func (s *source) Tell(text string)   { s.link.post(0, &pdu.Notice{Text: text}) }
func (s *source) Close(reason error) { s.link.close(reason) }

// exchange returns a reply of type want, or the error that the service sent.
func (s *source) exchange(call services.Call, b *buffer, request pdu.Message, want pdu.Type) (pdu.PDU, error) {
	lost, err := s.link.catchUp(call)
	if err != nil {
		return nil, err
	}
	if lost {
		s.changes = pdu.NamesChanged | pdu.LabelsChanged
	}
	s.introduce(call.Client)
	s.link.queue(int32(call.Client.ID()), request)
	p, err := s.link.exchange(b, call)
	if err != nil {
		return nil, err
	}
	if p.Type() == pdu.TypeError {
		if m, _ := pdu.Decode(p); m != nil && m.(*pdu.Error).Code < 0 {
			return nil, m.(*pdu.Error).Code
		}
	}
	if p.Type() != want {
		return nil, s.link.drop(fmt.Errorf("%w: a %v answers a %v", pdu.ErrMalformed, p.Type(), request.Type()))
	}
	return p, nil
}

// ask is exchange for anything but a fetch.
func ask[Answer pdu.Message](s *source, call services.Call, request pdu.Message) (answer Answer, err error) {
	p, err := s.exchange(call, &s.others, request, answer.Type())
	if err != nil {
		return answer, err
	}
	if len(p) > smallBuffer {
		defer s.link.release(&s.others)
	}
	m, err := pdu.Decode(p)
	if err != nil {
		return answer, s.link.drop(err)
	}
	return m.(Answer), nil
}

// introduce tells the service who a client is, if they have not met.
func (s *source) introduce(c *pmda.Client) {
	number := int32(c.ID())
	s.mu.Lock()
	defer s.mu.Unlock()
	if earlier := s.clients[number]; earlier.Client == c {
		return
	} else if earlier.Client != nil {
		s.link.queue(number, &pdu.Error{Code: pcp.ErrNotConnected})
	}
	s.clients[number] = acquaintance{c, context.AfterFunc((*client.Client)(c).Context(), func() { s.clientLeft(c) })}
	if !s.wantsIdentity {
		return
	}
	attributes := map[int32]string{pdu.AttrUser: c.UserName(), pdu.AttrContainer: c.Container()}
	for key, get := range map[int32]func() (int, bool){
		pdu.AttrUserID: c.UserID, pdu.AttrGroupID: c.GroupID, pdu.AttrProcessID: c.ProcessID,
	} {
		if id, known := get(); known {
			attributes[key] = strconv.Itoa(id)
		}
	}
	for key, value := range attributes {
		if value != "" {
			s.link.queue(number, &pdu.Attr{Key: key, Value: value, Terminated: true})
		}
	}
}

func (s *source) clientLeft(c *pmda.Client) {
	number := int32(c.ID())
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.clients[number].Client == c {
		delete(s.clients, number)
		s.link.post(number, &pdu.Error{Code: pcp.ErrNotConnected})
	}
}

// forgetClients keeps a client that stays from holding on to a service that has gone.
func (s *source) forgetClients() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, c := range s.clients {
		c.forget()
	}
}

func (s *source) Describe(call services.Call) (*pdu.Description, error) {
	m, err := ask[*pdu.Description](s, call, &pdu.DescribeRequest{Known: s.revision})
	if err != nil || m.Revision == s.revision {
		return nil, err
	}
	s.revision, s.probe = m.Revision, m.Probe
	for i := range m.Metrics {
		metric := &m.Metrics[i]
		metric.Name = publish.Below(s.name, metric.Name)
		for j, alias := range metric.Aliases {
			metric.Aliases[j] = publish.Below(s.name, alias)
		}
	}
	return m, nil
}

func (s *source) Fetch(call services.Call, r services.Request) (services.Reply, error) {
	s.setProfile(r.Skip)
	if s.request.PMIDs = r.PMIDs; r.Missing && s.probe != pcp.NullPMID {
		s.request.PMIDs = append(slices.Clip(r.PMIDs), s.probe)
	}
	values, relay := &s.values, &s.relay
	if r.Aside {
		values, relay = &s.aside, new(pdu.Relay)
	}
	p, err := s.exchange(call, values, &s.request, pdu.TypeResult)
	if err != nil {
		return services.Reply{}, err
	}
	if r.Aside {
		s.link.release(values) // The vectors keep its memory for as long as they need it.
	}
	result, err := relay.Decode(p, len(s.request.PMIDs))
	if err != nil {
		return services.Reply{}, s.link.drop(err)
	}
	changes := result.Seconds | s.changes
	s.changes = 0
	return services.Reply{
		Vectors: result.Vectors[:len(r.PMIDs)], Changed: changes != 0, LabelsChanged: changes&pdu.LabelsChanged != 0,
	}, nil
}

// maxSkipped keeps a profile within what a service takes as a request.
const maxSkipped = 900_000

func (s *source) setProfile(skips []services.Skip) {
	var profile []pdu.InDomProfile
	room := maxSkipped
	for _, skip := range skips {
		if room -= len(skip.Instances); room >= 0 {
			profile = append(profile, pdu.InDomProfile{InDom: skip.InDom, Except: skip.Instances})
		}
	}
	same := func(a, b pdu.InDomProfile) bool { return a.InDom == b.InDom && slices.Equal(a.Except, b.Except) }
	if !slices.EqualFunc(profile, s.profile, same) {
		s.profile = profile
		s.link.queue(0, &pdu.Profile{InDoms: profile})
	}
}

func (s *source) Instances(call services.Call, inDom pcp.InDomID) ([]pdu.Row, error) {
	m, err := ask[*pdu.Rows](s, call, &pdu.RowsRequest{InDom: inDom})
	if errors.Is(err, pcp.ErrInDom) {
		return nil, nil // Its table has gone since the last description.
	} else if err != nil {
		return nil, err
	}
	return m.Rows, nil
}

func (s *source) Labels(call services.Call, inDom pcp.InDomID) ([]pcp.LabelSet, error) {
	m, err := ask[*pdu.Labels](s, call, &pdu.LabelRequest{Ident: uint32(inDom), Level: pcp.LevelInstances})
	if err != nil {
		return nil, err
	}
	sets := make([]pcp.LabelSet, len(m.Sets))
	for i, set := range m.Sets {
		sets[i] = pcp.LabelSet{Instance: set.Instance, Labels: set.Labels()}
	}
	return sets, nil
}

func (s *source) Store(call services.Call, samples []pcp.Sample) error {
	request, err := pdu.NewStore(samples)
	if err == nil {
		_, err = ask[*pdu.Error](s, call, request)
	}
	return err
}
