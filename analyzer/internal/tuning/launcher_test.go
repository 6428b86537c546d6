package tuning

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestTheHostsInLogsOfNCCLTestsShowAChangeOfNodes(t *testing.T) {
	for host, want := range map[string]string{"a": "", "b": "launches that were measured on \"a\" are reused on \"b\"\n"} {
		s := quiet(t)
		s.Plan.Benchmark = append([]string{"sh", "-c", `"$0" "$@" | sed "s/ on *[^ ]* device/ on $HOST device/"`}, s.Plan.Benchmark...)
		for launches, name := range []string{"a", host} {
			s = again(s)
			s.Env = append(s.Env, "HOST="+name)
			warnings := warningsOf(s)
			ctx, interrupt := context.WithCancel(t.Context())
			s.Progress = func(p Progress) {
				if p.Launches == 1+2*launches {
					interrupt()
				}
			}
			_, err := s.Tune(ctx)
			require.ErrorIs(t, err, context.Canceled)
			assert.Equal(t, []string{"", want}[launches], warnings.String())
		}
	}
}

func TestADatatypeThatNCCLTestsLacksIsAnError(t *testing.T) {
	s := quiet(t)
	s.Plan.Datatype = "bf16"
	const withoutTheType = `for last; do :; done; echo "invalid type $last, defaulting to float .. "; exec "$0" "$@"`
	s.Plan.Benchmark = append([]string{"sh", "-c", withoutTheType}, s.Plan.Benchmark...)
	_, err := s.Tune(t.Context())
	assert.ErrorContains(t, err, `nccl-tests says "invalid type bfloat16, defaulting to`)
}

func TestALaunchersOwnSelectionIsMentioned(t *testing.T) {
	s := quiet(t)
	s.Plan.Launcher = []string{"mpirun", "-x", "NCCL_PROTO=Simple"}
	warnings := warningsOf(s)
	s.warnOfEnvironment()
	assert.Equal(t, "NCCL_PROTO is set, so only what it allows is tried\n", warnings.String())
}
