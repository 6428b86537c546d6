package tuning

import (
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/tuning/runner"
	"github.com/nccltune/nccltune/internal/nccl"
)

// identity is stored in journals, so its recipe must not change.
func (s *Session) identity() runner.Identity {
	identity := s.Plan.Identity(s.Env)
	if s.Baseline.Path != "" && !s.baselineIsChosen {
		identity.FormerSetup = identity.Setup
	}
	identity.Setup += s.baselineIdentity()
	identity.Settings = settingDigests(s.Env.WithConfFiles())
	identity.Nodes = s.nodes()
	identity.OwnVaried = s.ownVaried().String()
	return identity
}

// baselineIdentity is empty for plain NCCL, which is what the journals of release 0.1.0 were measured against.
func (s *Session) baselineIdentity() string {
	if s.Baseline.Path == "" {
		return ""
	}
	text := " against " + s.Baseline.Digest
	if config := s.Env.Get(launch.BaselineConfigVariable); config != "" {
		text += " with " + config
	}
	return text
}

// mayChangeBetweenLaunches are PyTorch's variables, the profiler's, and those that differ in each allocation.
var mayChangeBetweenLaunches = regexp.MustCompile(`^TORCH_|^NCCL_PROFILER|JOB_(STEP_)?ID$|^FI_CXI_(HW)?COLL_`)

// settingDigests covers the user's variables that every rank gets and that bear on speed. It is never nil.
func settingDigests(env launch.Environment) map[string]string {
	digests := map[string]string{}
	for _, v := range launch.Inherited(env) {
		bearsOnSpeed := launch.IsSetting(v.Name) && !nccl.LeavesSpeedAlone(v.Name)
		if bearsOnSpeed && !nccl.MayBeSecret(v.Name) && !mayChangeBetweenLaunches.MatchString(v.Name) {
			sum := sha256.Sum256([]byte(v.Value))
			digests[v.Name] = hex.EncodeToString(sum[:8])
		}
	}
	return digests
}

// ownVaried has the user's own values of the variables that the plan varies.
func (s *Session) ownVaried() nccl.Variables {
	own, _ := s.ownVariables()
	return slices.DeleteFunc(own, func(v nccl.Variable) bool { return !slices.Contains(s.Plan.VariedNames(), v.Name) })
}
