package statedir

import "sync"

// Attach notes that an agent has begun to serve this state. If another had
// detached before, the changes made since then are saved now.
func (d *Dir) Attach() {
	d.mu.Lock()
	d.agents++
	d.detached = false
	d.mu.Unlock()
	d.replan()
}

// Detach undoes one Attach, and saves all that is pending as Flush does. Once
// the last agent has detached, no timer is left and nothing more is written:
// changes, and saves that failed, wait in memory for the next Attach.
func (d *Dir) Detach() {
	d.saving.Lock()
	defer d.saving.Unlock()
	d.flushLocked()
	d.mu.Lock()
	d.agents--
	d.detached = d.agents == 0
	d.mu.Unlock()
	d.replan()
}

// Pause keeps changes in memory until resume is called. It suits an agent that
// has yet to give up root, whose files its later user could not append to.
func (d *Dir) Pause() (resume func()) {
	d.addPauses(1)
	return sync.OnceFunc(func() { d.addPauses(-1) })
}

func (d *Dir) addPauses(n int) {
	d.saving.Lock()
	defer d.saving.Unlock()
	d.mu.Lock()
	d.pauses += n
	d.mu.Unlock()
	d.replan()
}

func (d *Dir) writable() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.writableLocked()
}

func (d *Dir) writableLocked() bool { return d.path != "" && !d.detached && d.pauses == 0 }
