package runner

import (
	"context"

	"github.com/nccltune/nccltune/internal/nccl"
)

// Under runs every trial under some variables. A trial's own come after them.
type Under struct {
	Runner
	Variables nccl.Variables
}

// Run adds the variables.
func (u *Under) Run(ctx context.Context, trial Trial) (Outcome, error) {
	trial.Variables = u.Variables.With(trial.Variables...)
	return u.Runner.Run(ctx, trial)
}
