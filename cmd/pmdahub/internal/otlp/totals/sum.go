package totals

// A Sum is a series that adds up what all runs have counted. The zero Sum has had no point.
type Sum[N Number] struct {
	counter counter[N]
	own     current[N]
}

// Add takes a point of the series with that name. A level is a sum that may fall, and
// is not spread out. After an error nothing has changed.
func (s *Sum[N]) Add(value N, isLevel bool, series string, runs *Runs[N], a *Arrival) error {
	first, over := s.own.keep == 0, a.firstSpread()
	if a.Delta {
		s.own.keep = max(s.own.keep, a.Now)
	} else {
		r, known := runs.find(&s.own, series, a)
		what, spread := runs.judge(&r, known, value < r.highest, a)
		if what == ignore && !first {
			return nil
		}
		highest := r.highest
		r.highest, over = value, spread
		if err := runs.store(&s.own, series, r, 0, a); err != nil {
			return err
		}
		switch {
		case first:
		case what == baseline:
			value = 0
		case what == increase:
			value -= highest
		}
	}
	if first || isLevel {
		over = 0
	}
	s.counter.add(value, a, over)
	return nil
}

// At returns the value to serve.
func (s *Sum[N]) At(now Time) N { return s.counter.at(now) }

// SilentSince reports whether s has had no point since a time.
func (s *Sum[N]) SilentSince(t Time) bool { return s.own.keep < t }
