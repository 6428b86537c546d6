package tuning

import (
	"errors"
	"math"
)

// allow sets how many launches the loop could use, unless the budget says.
func (s *Session) allow(launches int) {
	if s.most = launches; s.Plan.Budget.Launches > 0 {
		s.most = s.Plan.Budget.Launches
	}
}

// spent is the share of the budget that is gone.
func (s *Session) spent() float64 {
	share := float64(s.launches) / float64(s.most)
	if limit := s.Plan.Budget.Time; limit > 0 {
		share = max(share, s.seconds/limit.Seconds())
	}
	return share
}

// room is how many more launches fit before a share of the budget is gone.
func (s *Session) room(until float64) int {
	n := math.Floor(until*float64(s.most)+1e-9) - float64(s.launches)
	if limit := s.Plan.Budget.Time; limit > 0 && s.launches > 0 {
		n = min(n, math.Floor((until*limit.Seconds()-s.seconds-s.longest)/(s.seconds/float64(s.launches)))+1)
	}
	return int(max(n, 0))
}

// A window is the part of the budget that some work may use.
type window struct{ from, to float64 }

// at is the share of the whole budget that is gone a fraction of the way through.
func (w window) at(fraction float64) float64 { return w.from + fraction*(w.to-w.from) }

// errBudget ends whatever is under way; what has been found so far stands.
var errBudget = errors.New("the budget ran out")

// share is the next of some equal parts of what is left of the budget, after
// room is kept for comparing the job.
func (s *Session) share(parts int) window {
	end := 1 - min(float64(s.Plan.jobLaunches())/float64(s.most), 0.25)
	if s.Plan.Budget.Time > 0 && s.Plan.jobLaunches() > 0 {
		end = 0.75
	}
	return window{s.spent(), s.spent() + (end-s.spent())/float64(parts)}
}
