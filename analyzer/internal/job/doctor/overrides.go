package doctor

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/format/textfile"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func (e *examination) checkOverrides(config *rules.Config) {
	if config == nil {
		config = &rules.Config{}
	}
	var set []string
	for _, name := range []string{"NCCL_ALGO", "NCCL_PROTO"} {
		value := e.env.Get(name)
		if value == "" {
			continue
		}
		set = append(set, name+"="+value)
		silenced := slices.DeleteFunc(slices.Clone(config.Rules), func(r rules.Rule) bool {
			choice := r.Algorithm.String()
			if name == "NCCL_PROTO" {
				choice = r.Protocol.String()
			}
			return choice == "default" || allows(value, r.Collective, choice)
		})
		if len(silenced) > 0 {
			e.add(Problem, "overrides", "unset it", fmt.Sprintf("%s=%s overrides %s, from line %d", name, value, diag.Count(len(silenced), "rule"), silenced[0].Line))
		} else {
			e.add(Note, "overrides", "", fmt.Sprintf("%s=%s limits what NCCL offers, but overrides no rule", name, value))
		}
	}
	e.Overrides = strings.Join(set, " ")
	e.checkCTAPolicy()
	for _, name := range []string{"NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS"} {
		most, err := strconv.Atoi(e.env.Get(name))
		if i := slices.IndexFunc(config.Rules, func(r rules.Rule) bool { return r.Channels > most }); err == nil && most > 0 && i >= 0 {
			e.add(Problem, "overrides", "unset it", fmt.Sprintf("%s=%d is below the %d channels of the rule on line %d", name, most, config.Rules[i].Channels, config.Rules[i].Line))
		}
	}
}

// allows reads NCCL's syntax: "ring,tree", "^ll128" or "ring;allreduce:tree".
func allows(value string, collective nccl.Collective, choice string) bool {
	allowed := true
	for entry := range strings.SplitSeq(value, ";") {
		if prefix, list, ok := strings.Cut(entry, ":"); ok {
			if c, err := nccl.ParseCollective(prefix); err != nil || c != collective {
				continue
			}
			entry = list
		}
		if entry = strings.TrimSpace(entry); entry != "" {
			listed := slices.ContainsFunc(strings.Split(entry, ","), func(item string) bool { return textfile.Fold(item) == textfile.Fold(choice) })
			allowed = listed != strings.HasPrefix(entry, "^")
		}
	}
	return allowed
}

// NCCL takes the policy as a number of two bits, or as their names.
func (e *examination) checkCTAPolicy() {
	value := e.env.Get("NCCL_CTA_POLICY")
	bits, _ := strconv.Atoi(value)
	switch upper := strings.ToUpper(value); {
	case bits&2 != 0 || strings.Contains(upper, "ZERO"):
		e.add(Problem, "overrides", "unset it where rules must apply", "NCCL_CTA_POLICY="+value+" sends some collectives through the copy engines, past any tuner")
	case bits&1 != 0 || strings.Contains(upper, "EFFICIENCY"):
		e.add(Problem, "overrides", "unset it, and write rules for NVLS instead", "NCCL_CTA_POLICY="+value+" prefers NVLS, which NCCL stops doing once any tuner is loaded")
	}
}
