// Package about is the reply in which an agent describes itself to pmdactl.
//
// The question is a request for help text, so pmcd passes it on, and any other
// agent answers that it has no such text. The reply is JSON. Fields may be added
// to a version, and a reader ignores those that it does not know.
package about

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/pmdago/pmda/internal/protocol/pdu"
	"github.com/pmdago/pmda/pcp"
)

const (
	format  = "pmdago-agent"
	version = 1

	// Each kind of request has a bit that none of PCP's clients sets.
	requestKind       = pdu.TextInDom | pdu.TextOneLine | 1<<8
	socketRequestKind = pdu.TextInDom | pdu.TextOneLine | 1<<9
)

// An Agent is what an agent says of itself.
type Agent struct {
	Name   string   `json:"name"`
	Domain int      `json:"domain"`
	Roots  []string `json:"roots"` // the first components of its names, sorted
	// Dynamic are the subtrees in which it finds names at run time.
	Dynamic []string `json:"dynamic,omitempty"`
	// Recordable, if there are any, are the subtrees that recording the whole agent stands for.
	Recordable []string `json:"recordable,omitempty"`
	// NotReady says that its line in pmcd.conf needs that keyword.
	NotReady bool `json:"notready,omitempty"`
	// Flags are told only in a trial run, as a default may be a secret. There
	// are none if the program does not call Agent.Parse.
	Flags []Flag `json:"flags,omitempty"`
}

// A Flag is one flag of an agent's program.
type Flag struct {
	Names    []string `json:"names"`           // with their dashes
	Value    string   `json:"value,omitempty"` // what to call its argument
	Usage    string   `json:"usage"`           // with any default
	Standard bool     `json:"standard,omitempty"`
}

// Synopsis returns the flag as a usage text names it: "-d, --domain number".
func (f Flag) Synopsis() string {
	return strings.TrimSpace(strings.Join(f.Names, ", ") + " " + f.Value)
}

// Heading returns the title below which a usage text lists the flag.
func (f Flag) Heading() string {
	if f.Standard {
		return "Flags of every agent"
	}
	return "Flags"
}

// Owns reports whether the author has given a flag, such as "-d", a meaning of their own.
func (a *Agent) Owns(flag string) bool {
	return slices.ContainsFunc(a.Flags, func(f Flag) bool { return !f.Standard && slices.Contains(f.Names, flag) })
}

// An Amender is a handler that knows more about its names than the library can tell.
type Amender interface{ AmendAbout(*Agent) }

// Request returns the question for the agent with a domain, which matters only to pmcd.
func Request(domain int) *pdu.TextRequest {
	return &pdu.TextRequest{Ident: uint32(pcp.NewInDomID(domain, pcp.MaxSerial)), Kind: requestKind}
}

// IsRequest reports whether m is the question.
func IsRequest(m *pdu.TextRequest) bool { return m.Kind == requestKind }

type reply struct {
	Format  string `json:"format"`
	Version int    `json:"version"`
	*Agent
}

// Encode returns the text of the reply.
func (a *Agent) Encode() (string, error) {
	text, err := json.Marshal(reply{format, version, a})
	return string(text), err
}

// ErrForeign is the error for an agent that does not describe itself.
var ErrForeign = errors.New("the agent does not describe itself")

// Decode reads a reply. Any other help text gives [ErrForeign].
func Decode(text string) (*Agent, error) {
	r := reply{Agent: new(Agent)}
	err := json.Unmarshal([]byte(text), &r)
	switch {
	case r.Format != format:
		return nil, ErrForeign
	case r.Version != version:
		return nil, fmt.Errorf("the agent describes itself in version %d, and this pmdactl knows only %d: upgrade pmdactl", r.Version, version)
	case err != nil:
		return nil, fmt.Errorf("reading the agent's description: %w", err)
	}
	return r.Agent, nil
}

// TrialVariable is in the environment of a program that pmdactl runs without pmcd.
// Such an agent logs to standard error, and tells its flags.
const TrialVariable = "PMDA_TRIAL"

// The values of TrialVariable.
const (
	TrialOnPipe   = "pipe" // The agent is to use its pipe, whatever its default.
	TrialOnSocket = "socket"
)

// TrialHubVariable names the socket at which pmdactl waits in case a program on trial publishes.
// It is not $PMDA_HUB, as a hub on trial would try to listen there.
const TrialHubVariable = "PMDA_TRIAL_HUB"

// Trial returns the value of [TrialVariable].
func Trial() string { return os.Getenv(TrialVariable) }
