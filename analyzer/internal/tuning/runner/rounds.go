package runner

import (
	"context"
	"errors"
)

// A Conductor says what a launch in rounds measures. It may choose each round by the ones before.
type Conductor func(context.Context, Cluster) error

// IsBuiltIn reports whether a trial launches the built-in benchmark.
func (t Trial) IsBuiltIn() bool { return len(t.Steps) > 0 || t.Conduct != nil }

// A Cluster is a launch whose ranks wait to be put into groups.
type Cluster interface {
	// Nodes has those that should have started, in the order of their ranks.
	Nodes() []Node
	// Measure runs disjoint groups at the same time, each in new processes and on a communicator of its own.
	// A group that hangs or crashes has that in its outcome, and costs the others nothing.
	Measure(ctx context.Context, groups []Group) ([]Outcome, error)
}

// ErrLaunchEnded is Measure's error once the launcher has gone. The trial's outcome then says how.
var ErrLaunchEnded = errors.New("the launch ended before its last round")

// A Node is one host of a launch.
type Node struct {
	Name string
	// Ranks counts those that started there. With fewer than the trial's GPUs, it can be in no group.
	Ranks int
	// Unnamed says that no rank started and nothing else tells its name, so that Name only describes it.
	Unnamed bool
	// Log is the file in which the launcher may say why ranks did not start.
	Log string
}

// A Group is all the ranks of some nodes, and what they measure together.
type Group struct {
	Hosts []string
	Steps []Step
	// KeepFiles keeps the group's folder, with a log for each rank, even if it does not fail.
	KeepFiles bool
}
