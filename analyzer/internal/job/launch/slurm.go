package launch

import (
	"slices"
	"strings"
)

const (
	killVariable = "SLURM_KILL_BAD_EXIT"
	killOption   = "--kill-on-bad-exit"
)

// Overlap lets a step of Slurm's start although an earlier one is stuck on a bad node, and still holds its CPUs.
// It is a variable since a Slurm before 20.11 would refuse the option.
var Overlap = Variable{Name: "SLURM_OVERLAP", Value: "1"}

// These are srun's options whose value is never the next word. Knowing them is
// how its options are told from those of the program that it runs.
var (
	bareLetters = "EHhIKklOQsuVvXZ"
	bareOptions = strings.Fields(`bcast compress contiguous disable-status exact exclusive external-launcher help hold
		immediate kill-on-bad-exit label multi-prog nice no-allocate no-kill oom-kill-step overcommit overlap
		oversubscribe preserve-env propagate pty quiet quit-on-interrupt reboot send-libs spread-job test-only
		unbuffered usage use-min-nodes verbose version x11 container-entrypoint container-entrypoint-log
		container-mount-home container-readonly container-remap-root container-writable
		no-container-entrypoint no-container-mount-home no-container-remap-root`)
)

func takesNextWord(option string) bool {
	if long, ok := strings.CutPrefix(option, "--"); ok {
		return !strings.Contains(long, "=") && !slices.Contains(bareOptions, long)
	}
	return len(strings.TrimLeft(option[1:], bareLetters)) == 1 && !strings.ContainsAny(option[:len(option)-1], "IKk")
}

// throughSlurm has little to do while srun exports everything, as it does unless
// an option or the batch job says otherwise.
func throughSlurm(c Command, options int, names []string) Command {
	exported := func(list string) string {
		switch first, _, _ := strings.Cut(list, ","); {
		case strings.EqualFold(first, "ALL") || len(names) == 0:
			return list
		case strings.EqualFold(list, "NONE") || strings.EqualFold(list, "NIL"):
			return strings.Join(names, ",")
		}
		return list + "," + strings.Join(names, ",")
	}
	var kills, exports bool
	for i := options; i < len(c.Argv) && len(c.Argv[i]) > 1 && c.Argv[i][0] == '-' && c.Argv[i] != "--"; i++ {
		word := c.Argv[i]
		kills = kills || strings.HasPrefix(word, "-K") || strings.HasPrefix(word, killOption)
		if list, ok := strings.CutPrefix(word, "--export="); ok {
			c.Argv[i] = "--export=" + exported(list)
			exports = true
		} else if takesNextWord(word) && i+1 < len(c.Argv) {
			i++
			if word == "--export" {
				c.Argv[i] = exported(c.Argv[i])
				exports = true
			}
		}
	}
	for _, name := range []string{"SRUN_EXPORT_ENV", "SLURM_EXPORT_ENV"} {
		if list := c.Env.Get(name); !exports && list != "" && exported(list) != list {
			c.Env = c.Env.With(Variable{Name: name, Value: exported(list)})
		}
	}
	if !kills {
		c.Argv = slices.Insert(c.Argv, options, killOption)
	}
	return c
}
