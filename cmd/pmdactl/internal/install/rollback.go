package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/pmdago/pmda/cmd/pmdactl/internal/edit"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmcdconf"
	"github.com/pmdago/pmda/cmd/pmdactl/internal/pmns"
)

// rollBack puts the site back as it was before the run. It restores the files even if pmcd has gone.
func (r *run) rollBack(ctx context.Context) error {
	if !r.begun {
		return errors.Join(r.releaseLoggers(ctx), r.deleteJournal(ctx))
	}
	if err := r.markUnwritten(); err != nil {
		return err
	}
	var stopErr error
	if r.pmcd != nil || len(r.held) > 0 {
		stopErr = r.awaitPMCD(ctx) // The failure may have cost the connection.
	}
	if stopErr == nil && len(r.held) == 0 { // They have been released if the run failed late.
		stopErr = r.holdLoggers(ctx)
	}
	if stopErr == nil {
		stopErr = r.do(ctx, []step{
			{"take out the new line", func(ctx context.Context) error { return r.takeOut(ctx, cmp.Or(r.To, r.From)) }},
			{"stop both agents", func(ctx context.Context) error { return r.stopAgents(ctx, r.To, r.From) }},
		})
	}
	if err := errors.Join(r.Changes.Reversed().Apply(), r.renameIDs(r.To, r.From), r.saveShapes(r.OldShapes)); err != nil {
		return errors.Join(stopErr, err) // The journal stays, for the next run to try again.
	}
	err := r.do(ctx, []step{{"start the old agent", r.restartOld}})
	return errors.Join(stopErr, err, r.releaseLoggers(ctx), r.deleteJournal(ctx))
}

func (r *run) restartOld(ctx context.Context) error {
	if err := r.start(ctx, r.From); err != nil || r.pmcd == nil || r.From == nil {
		return err
	}
	if r.awaitStart(ctx, r.From) == Down {
		for i, l := range r.held {
			r.held[i].moves = l.moves || l.EndArchive() == nil
		}
		return fmt.Errorf("the files are as they were, but the earlier %s is not running", r.Name)
	}
	return nil
}

// resume deals with the journal of a run that was killed. If that run had
// written its files and its agent works, resume finishes it and returns its plan.
// Otherwise it rolls the run back.
func (s *Site) resume(ctx context.Context, o Options) (finished *plan, err error) {
	p, written, err := s.loadJournal()
	if p == nil {
		return nil, err
	}
	for _, c := range p.Changes {
		edit.RemoveTemporary(c.Path)
	}
	r := &run{Site: s, plan: p, Options: o, begun: true, resumed: true}
	defer r.close()
	if err := r.connect(ctx); err != nil && !errors.Is(err, ErrNoPMCD) {
		return nil, err
	}
	o.printf("An earlier run for %s was cut off.", p.Name)
	if err := r.holdLoggers(ctx); err != nil {
		return nil, err
	}
	if written {
		if err := r.do(ctx, r.finishSteps()); err == nil {
			r.report()
			return p, nil
		} else if ctx.Err() != nil {
			return nil, errInterrupted
		}
	}
	if err := r.keepOthersEdits(); err != nil {
		return nil, err
	}
	if err := r.rollBack(context.WithoutCancel(ctx)); err != nil && s.Unfinished() {
		return nil, fmt.Errorf("rolling it back: %w", err)
	} else if err != nil {
		o.warnf("%v", err)
	}
	o.printf("Its changes were undone.")
	return nil, nil
}

// keepOthersEdits narrows a rollback of pmcd.conf and the namespace to the
// agent's own part, as others may have edited them since the run was killed.
func (r *run) keepOthersEdits() (err error) {
	for i := range r.Changes {
		switch c := &r.Changes[i]; c.Path {
		case r.confPath:
			c.Before, err = r.confWithOldLine(c.Before)
		case r.namespacePath:
			c.Before, err = r.namespaceWithOldNames(c.Before)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *run) confWithOldLine(saved edit.Content) (edit.Content, error) {
	before, err1 := pmcdconf.Parse(r.confPath, string(saved.Data))
	now, err2 := r.readConf()
	if err := errors.Join(err1, err2); err != nil || now.Without(r.Name) == before.Without(r.Name) {
		return saved, err
	}
	text, err := now.With(r.Name, before.Line(r.Name))
	return edit.Text(text), err
}

func (r *run) namespaceWithOldNames(saved edit.Content) (edit.Content, error) {
	before, err1 := pmns.Parse(r.namespacePath, saved.Data, r.pmnsOptions())
	now, err2 := r.readNamespace()
	isOurs := func(l pmns.Leaf) bool {
		return r.From != nil && l.Domain == r.From.Domain || r.To != nil && l.Domain == r.To.Domain
	}
	ours := slices.DeleteFunc(slices.Clone(before), func(l pmns.Leaf) bool { return !isOurs(l) })
	restored := append(slices.DeleteFunc(now, isOurs), ours...)
	if err := errors.Join(err1, err2); err != nil || pmns.Same(restored, before) {
		return saved, err
	}
	return r.namespaceWith(restored)
}
