package main

import (
	"encoding/binary"
	"fmt"
	"strconv"
	"strings"

	"github.com/pmdago/pmda/bench/internal/workload"
	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

var texts = workload.NewWords()

// A checker knows what one agent must answer.
type checker struct {
	spec    workload.Spec
	pmids   []pcp.PMID
	profile []int32 // the instances asked for, evenly spaced; nil for all

	fetches int           // the F of the last result
	refused int           // requests since then, any of which the agent may have counted
	numbers map[int32]int // of the instances, by id, as last listed
	seen    []bool
}

func newChecker(r row) checker {
	c := checker{spec: r.spec, seen: make([]bool, r.spec.Instances)}
	for m := range r.spec.Metrics {
		cluster, item := workload.MetricID(m)
		c.pmids = append(c.pmids, pcp.NewPMID(workload.Domain, cluster, item))
	}
	for i := range r.profile {
		c.profile = append(c.profile, int32(i*(r.spec.Instances/r.profile)))
	}
	return c
}

// words reads results in place. Decoding them would leave garbage to be
// collected during the next request.
type words []byte

// The places of words in a result.
const (
	setCountAt = 5
	firstSetAt = 6
)

// at returns word i, or 0 if there is none.
func (w words) at(i int) int32 {
	if i < 0 || i >= len(w)/4 {
		return 0
	}
	return int32(binary.BigEndian.Uint32(w[4*i:]))
}

// block returns the type and payload of the value block at word i, or no payload if it does not fit.
func (w words) block(i int) (pcp.Type, []byte) {
	head := w.at(i)
	size := int(head & 0xffffff)
	if size < 4 || 4*i+size > len(w) {
		return 0, nil
	}
	return pcp.Type(head >> 24), w[4*i+4 : 4*i+size]
}

// refusal returns the error of a reply, or of a result's first metric, or 0.
func refusal(reply pdu.PDU) pcp.Error {
	switch reply.Type() {
	case pdu.TypeError:
		return pcp.Error(words(reply).at(pdu.HeaderSize / 4))
	case pdu.TypeResult:
		return pcp.Error(min(0, words(reply).at(firstSetAt+1)))
	default:
		return 0
	}
}

// checkResult checks every value of the next fetch.
func (c *checker) checkResult(reply pdu.PDU) error {
	if reply.Type() != pdu.TypeResult || int(words(reply).at(setCountAt)) != len(c.pmids) {
		return fmt.Errorf("want a result of %d metrics, got %s", len(c.pmids), pdu.Describe(reply))
	}
	var firstErr error
	for fetch := c.fetches + 1; fetch <= c.fetches+1+c.refused; fetch++ {
		err := c.checkSets(words(reply), fetch)
		if err == nil {
			c.fetches, c.refused = fetch, 0
			return nil
		}
		if firstErr == nil {
			firstErr = fmt.Errorf("fetch %d: %w", fetch, err)
		}
	}
	return firstErr
}

func (c *checker) checkSets(w words, fetch int) error {
	count, stride := c.spec.Instances, 1
	if c.profile != nil {
		count, stride = len(c.profile), count/len(c.profile)
	}
	oldest := c.spec.Oldest(fetch)
	at := firstSetAt
	for m, pmid := range c.pmids {
		if id, n := pcp.PMID(w.at(at)), int(w.at(at+1)); id != pmid || n != count || pdu.Format(w.at(at+2)) != pdu.FormatBlock {
			return fmt.Errorf("want %d value blocks of %v, got %d of %v", count, pmid, n, id)
		}
		at += 3
		clear(c.seen[:count])
		for range count {
			id := w.at(at)
			i := c.number(id)
			place := (i - oldest) / stride
			if i < oldest || place >= count || oldest+place*stride != i || c.seen[place] {
				return fmt.Errorf("metric %d: instance %d is unexpected or repeated", m, id)
			}
			c.seen[place] = true
			want := uint64(i*c.spec.Metrics + m + fetch)
			if kind, payload := w.block(int(w.at(at + 1))); !c.holds(kind, payload, want) {
				return fmt.Errorf("metric %d, instance %d: want %d, got the %v %q", m, id, want, kind, payload)
			}
			at += 2
		}
	}
	return nil
}

func (c *checker) holds(kind pcp.Type, payload []byte, want uint64) bool {
	if c.spec.Kind == workload.Strings {
		end := len(payload) - 1
		return kind == pcp.TypeString && end >= 0 && payload[end] == 0 && string(payload[:end]) == texts.For(want)
	}
	return kind == pcp.TypeUint64 && len(payload) == 8 && binary.BigEndian.Uint64(payload) == want
}

// number returns the number of the instance with an id, or -1.
func (c *checker) number(id int32) int {
	switch {
	case c.spec.Singular():
		if id == pcp.NoInstance {
			return 0
		}
	case c.agentChoosesIDs():
		if i, ok := c.numbers[id]; ok {
			return i
		}
	default:
		return int(id)
	}
	return -1
}

func (c *checker) agentChoosesIDs() bool {
	return c.spec.Kind == workload.Cached || c.spec.Kind == workload.Churn || c.spec.Kind == workload.Keyed
}

// needsList reports whether checkList must come before checkResult.
func (c *checker) needsList() bool {
	return c.spec.Kind == workload.Churn || c.agentChoosesIDs() && c.numbers == nil
}

// checkList checks a list of instances, in which none may have changed its id, and remembers it.
func (c *checker) checkList(reply pdu.PDU) error {
	list := decode[*pdu.Instances](reply)
	numbers := make(map[int32]int, len(list.Instances))
	for _, inst := range list.Instances {
		i, err := strconv.Atoi(strings.TrimPrefix(inst.Name, "i"))
		former, known := c.numbers[inst.ID]
		if err != nil || inst.Name != workload.Name(i) || known && former != i || !c.agentChoosesIDs() && int(inst.ID) != i {
			return fmt.Errorf("instance %d has the wrong name %q", inst.ID, inst.Name)
		}
		numbers[inst.ID] = i
	}
	if len(numbers) != c.spec.Instances || len(numbers) != len(list.Instances) {
		return fmt.Errorf("want %d instances, got %d with %d ids", c.spec.Instances, len(list.Instances), len(numbers))
	}
	c.numbers = numbers
	return nil
}

func (c *checker) checkLabels(reply pdu.PDU) error {
	labels := decode[*pdu.Labels](reply)
	if len(labels.Sets) != c.spec.Instances {
		return fmt.Errorf("want %d label sets, got %d", c.spec.Instances, len(labels.Sets))
	}
	for i, set := range labels.Sets {
		if got := set.Labels(); int(set.Instance) != i || len(got) != 1 || got[0].Name() != "number" || got[0].Text() != strconv.Itoa(i) {
			return fmt.Errorf("label set %d is %v", i, set)
		}
	}
	return nil
}

func decode[M pdu.Message](reply pdu.PDU) M {
	m, ok := must(pdu.Decode(reply)).(M)
	if !ok {
		failf("unexpected reply: %s", pdu.Describe(reply))
	}
	return m
}
