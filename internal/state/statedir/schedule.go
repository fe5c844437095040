package statedir

import (
	"errors"
	"slices"
	"time"
)

const (
	settleTime = 50 * time.Millisecond // lets a burst of changes become one save
	minGap     = time.Second           // between two saves of the same state
	journalGap = 30 * time.Second      // the most that this grows to, for a state that has a journal
	retryGap   = time.Minute           // after a failure
	gapFactor  = 20                    // the gap is at least this many times the cost of the save
	workTime   = 50 * time.Millisecond // a round of saves stops after this long,
	restFactor = 4                     // and the directory rests this many times as long as it worked
)

// A Saver is some state that is kept in the directory. It must be comparable.
type Saver interface {
	// Save writes the state. If durable is set, a file that replaces another
	// must reach the disk first. The directory makes one call at a time.
	Save(durable bool) error
}

// A Journaled is a Saver that loses no id to a kill between its saves. While it keeps
// changing, the gap between those doubles.
type Journaled interface{ Journaled() }

// A Dropper is a shared Saver that wants to know when it is no longer in use.
type Dropper interface {
	// Dropped must not call the directory.
	Dropped()
}

type job struct {
	saver     Saver
	name      string // under which it is shared, if it is
	users     int
	unsaved   bool      // the files are behind the memory
	due       time.Time // zero if no save is planned
	notBefore time.Time
	gap       time.Duration // the least between its saves
}

// Changed plans a save of s. It does no I/O and never waits for any.
func (d *Dir) Changed(s Saver) {
	d.mu.Lock()
	defer d.mu.Unlock()
	j := d.jobs[s]
	if j == nil {
		j = &job{saver: s}
		d.jobs[s] = j
	}
	j.unsaved = true
	if j.due.IsZero() && d.path != "" {
		j.due = later(time.Now().Add(settleTime), j.notBefore)
		d.wake(j.due)
	}
}

// Share returns the Saver that is in use under name, or else the result of
// create, which must not call the directory. A Saver stays in use until every
// Share has had its Release and its changes are saved, so that the next
// user finds them either in memory or in the files.
func (d *Dir) Share(name string, create func() Saver) Saver {
	d.mu.Lock()
	defer d.mu.Unlock()
	s := d.shared[name]
	if s == nil {
		s = create()
		d.shared[name] = s
		d.jobs[s] = &job{saver: s, name: name}
	}
	d.jobs[s].users++
	return s
}

// Release undoes one Share.
func (d *Dir) Release(s Saver) {
	d.mu.Lock()
	defer d.mu.Unlock()
	j := d.jobs[s]
	j.users--
	d.forgetIfUnused(j)
}

func (d *Dir) forgetIfUnused(j *job) {
	if j.name != "" && j.users == 0 && !j.unsaved {
		delete(d.shared, j.name)
		delete(d.jobs, j.saver)
		if dropper, ok := j.saver.(Dropper); ok {
			dropper.Dropped()
		}
	}
}

// Flush saves all that is pending and returns when it is done. It does not wait
// for the disk, because pmcd kills an agent 150 ms after end of file.
func (d *Dir) Flush() {
	d.saving.Lock()
	defer d.saving.Unlock()
	d.flushLocked()
}

func (d *Dir) flushLocked() {
	for _, j := range d.planned() {
		d.save(j, false)
	}
	d.replan()
}

// round runs on the timer, and makes the saves that are due until workTime is up.
func (d *Dir) round() {
	d.saving.Lock()
	defer d.saving.Unlock()
	start := time.Now()
	for _, j := range d.planned() {
		if !d.isDue(j, start) || time.Since(start) > workTime {
			break
		}
		d.save(j, true)
	}
	d.mu.Lock()
	d.restUntil = later(d.restUntil, time.Now().Add(restFactor*time.Since(start)))
	d.mu.Unlock()
	d.replan()
}

func (d *Dir) isDue(j *job, now time.Time) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return !j.due.After(now) && !d.restUntil.After(now)
}

// planned returns the jobs that have a save planned, earliest first. It
// returns none while nothing may be written.
func (d *Dir) planned() []*job {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.writableLocked() {
		return nil
	}
	var jobs []*job
	for _, j := range d.jobs {
		if !j.due.IsZero() {
			jobs = append(jobs, j)
		}
	}
	slices.SortFunc(jobs, func(a, b *job) int { return a.due.Compare(b.due) })
	return jobs
}

func (d *Dir) save(j *job, durable bool) {
	d.mu.Lock()
	j.due = time.Time{}
	d.mu.Unlock()

	start := time.Now()
	err := j.saver.Save(durable)
	if err != nil {
		d.Warn(err)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	changed := !j.due.IsZero()
	j.unsaved = changed || err != nil
	if _, journaled := j.saver.(Journaled); journaled && start.Sub(j.notBefore) < journalGap {
		j.gap = min(2*j.gap, journalGap)
	} else {
		j.gap = minGap
	}
	gap := max(j.gap, gapFactor*time.Since(start))
	if err != nil {
		gap = max(gap, retryGap)
	}
	j.notBefore = time.Now().Add(gap)
	if changed || err != nil && !errors.Is(err, ErrReadOnly) {
		j.due = j.notBefore
	}
	d.forgetIfUnused(j)
}

// replan sets the timer for the earliest planned save, or stops it.
func (d *Dir) replan() {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.wakeAt = (time.Time{}); d.timer != nil {
		d.timer.Stop()
	}
	for _, j := range d.jobs {
		if !j.due.IsZero() {
			d.wake(j.due)
		}
	}
}

// wake sets the timer for a round at the given time, or as soon after as is allowed.
// Until that round has ended, wakeAt stays in the past, so no second round starts.
// The caller holds mu.
func (d *Dir) wake(at time.Time) {
	at = later(at, d.restUntil)
	if !d.writableLocked() || !d.wakeAt.IsZero() && !at.Before(d.wakeAt) {
		return
	}
	d.wakeAt = at
	if d.timer == nil {
		d.timer = time.AfterFunc(time.Until(at), d.round)
	} else {
		d.timer.Reset(time.Until(at))
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
