package install

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/manifest"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/retry"
	"github.com/pmdago/pmda/internal/protocol/pmcd"
	"github.com/pmdago/pmda/internal/state/catalog"
)

// A run makes one change to a site: it works out a plan, and carries that out.
type run struct {
	*Site
	*plan
	Options

	pmcd      *PMCD              // nil if only files are to change
	manifest  *manifest.Manifest // of the arriving agent, if it has one
	newShapes []catalog.Metric   // in place of OldShapes
	begun     bool               // pmcd.conf or another file may have changed
	resumed   bool               // it goes on from the journal of a run that was killed
	held      []logger
	moved     []int // the ids of the loggers that have been released into a new archive
	fetched   fetchResult
	described []pmcd.Metric // all the metrics of the new agent, once they have been compared

	notes        []string // for the end of the report
	recordingErr error    // why the agent is not recorded, though it was asked to be
}

// A step is one action of a run. Doing it a second time does no harm.
type step struct {
	name string
	do   func(context.Context) error
}

// changeSteps put the new files in place. If the run is killed during these, the next rolls it back.
//
// The old line is taken out first, because pmcd restarts no agent whose line is
// unchanged, and the old process must let go of its address and its state.
func (r *run) changeSteps() []step {
	return []step{
		{"save the journal", r.saveJournal},
		{"hold the pmloggers", r.holdLoggers},
		{"take out the old line", func(ctx context.Context) error { return r.takeOut(ctx, r.From) }},
		{"stop the old agent", func(ctx context.Context) error { return r.stopAgents(ctx, r.From) }},
		{"write the files", r.writeFiles},
		{"secure the secrets", r.secureSecrets},
		{"save the new shapes", func(context.Context) error { return r.saveShapes(r.newShapes) }},
		{"move the saved ids", r.moveIDs},
		{"note that the files are written", r.markWritten},
	}
}

// finishSteps have pmcd use the new files. If the run is killed during these, the
// next does them all again, with the plan as the journal has it.
func (r *run) finishSteps() []step {
	return []step{
		{"start the new agent", func(ctx context.Context) error { return r.start(ctx, r.To) }},
		{"verify the new agent", r.verify},
		{"compare the recorded metrics", r.compareRecorded},
		{"release the pmloggers", r.releaseLoggers},
		{"compare the running agent", r.compareRunning},
		{"write the groups", r.writeGroups},
		{"check the recording", r.checkRecording},
		{"guard the agent", r.guardAgent},
		{"delete the journal", r.deleteJournal},
	}
}

func (r *run) do(ctx context.Context, steps []step) error {
	for _, s := range steps {
		err := s.do(ctx)
		if pmcd.IsDrop(err) && ctx.Err() == nil && r.awaitPMCD(ctx) == nil {
			err = s.do(ctx)
		}
		if err != nil {
			return err
		}
		edit.Checkpoint(s.name)
	}
	return nil
}

// awaitPMCD connects again. It waits for a pmcd that is being restarted, since a logger that is released without one exits.
func (r *run) awaitPMCD(ctx context.Context) (err error) {
	announce := sync.OnceFunc(func() { r.printf("Waiting for pmcd to come back.") })
	retry.Until(ctx, r.Timeout, func() bool {
		if err = r.connect(ctx); err != nil {
			announce()
		}
		return err == nil
	})
	return err
}

// connect finds the pmcd to reload, unless the run is offline.
func (r *run) connect(ctx context.Context) (err error) {
	if r.disconnect(); !r.Offline {
		r.pmcd, err = r.dial(ctx, r.Timeout)
	}
	return err
}

// close ends the run, and leaves no logger stopped however the run went.
func (r *run) close() {
	_ = r.releaseLoggers(context.Background()) // It never fails.
	r.disconnect()
}

func (r *run) disconnect() {
	if r.pmcd != nil {
		r.pmcd.Close()
		r.pmcd = nil
	}
}

// keepsService reports whether pmcd can keep its connection to a service that it did not start.
func (p *plan) keepsService() bool {
	return p.From != nil && p.To != nil && len(p.From.Command)+len(p.To.Command) == 0 &&
		p.From.Domain == p.To.Domain && p.From.Channel() == p.To.Channel()
}

// takeOut deletes the line of the plan's name from pmcd.conf, and checks that pmcd has let go of agent.
func (r *run) takeOut(ctx context.Context, agent *Agent) error {
	if r.pmcd == nil || agent == nil || r.keepsService() {
		return nil
	}
	r.begun = true
	conf, err := r.readConf()
	if err != nil {
		return err
	}
	if err := edit.Write(r.confPath, edit.Text(conf.Without(r.Name))); err != nil {
		return err
	}
	edit.Checkpoint("deleted the line")
	hasOthers := slices.ContainsFunc(conf.Entries(), func(e pmcdconf.Entry) bool { return e.Name != r.Name })
	if err := r.pmcd.reload(ctx); err != nil || !hasOthers { // pmcd ignores a file without agents, so ending the process must do.
		return err
	}
	state, err := r.pmcd.State(ctx, agent.Domain)
	if err == nil && state != Down {
		return fmt.Errorf("pmcd did not accept %s", r.confPath)
	}
	return err
}

func (r *run) stopAgents(ctx context.Context, agents ...*Agent) error {
	for _, agent := range agents {
		if r.pmcd == nil || agent == nil {
			continue
		}
		if err := stop(ctx, agent, processesOf(agent, r.pmcd.process)); err != nil {
			return err
		}
	}
	return nil
}

func (r *run) writeFiles(context.Context) error {
	r.begun = true
	return r.Changes.Apply()
}

// amend makes the changes that add puts at the end of the plan, once they are in the journal.
func (r *run) amend(ctx context.Context, add func() error) error {
	planned := len(r.Changes)
	if err := add(); err != nil || len(r.Changes) == planned {
		return err
	}
	if err := r.saveJournal(ctx); err != nil {
		return err
	}
	return r.Changes[planned:].Apply()
}

// start reloads pmcd, which starts or dials agent, if there is one.
func (r *run) start(ctx context.Context, agent *Agent) error {
	if r.pmcd == nil {
		return nil
	}
	if agent != nil && agent.Kind == pmcdconf.Unix && len(agent.Command) == 0 && r.From != nil && r.To != nil {
		// pmcd deletes the socket of an agent that it drops; a Go service soon makes it again.
		retry.Until(ctx, min(r.Timeout, exitTimeout), func() bool { return edit.Exists(agent.Addr) })
	}
	return r.pmcd.reload(ctx)
}

func (r *run) verify(ctx context.Context) (err error) {
	if r.pmcd != nil && r.Removal && r.To != nil {
		r.awaitStart(ctx, r.To)
	}
	if r.pmcd != nil && !r.Removal {
		limit := r.Timeout
		if r.resumed { // That agent has had time to start, and one that hangs must not hold up its fix.
			limit = min(limit, exitTimeout)
		}
		r.fetched, err = r.pmcd.verify(ctx, r.To, limit)
	}
	return err
}

// awaitStart waits for an agent to finish starting if pmloggers are held, as
// until then it describes the metrics of its last run. It returns the agent's state.
func (r *run) awaitStart(ctx context.Context, agent *Agent) (state State) {
	deaths := 0
	retry.Until(ctx, r.Timeout, func() bool {
		// pmcd starts a dead agent once more, and a pmlogger that meets it dying exits.
		if state, _ = r.pmcd.State(ctx, agent.Domain); state == Down {
			deaths++
		}
		return len(r.held) == 0 || state != Starting && (state != Down || deaths > 2)
	})
	return state
}
