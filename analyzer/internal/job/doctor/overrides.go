package doctor

import (
	"slices"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

func (e *examination) checkOverrides(config *rules.Config) {
	if config == nil {
		config = &rules.Config{}
	}
	e.checkSelection(config, nccl.AlgorithmVariable, func(s nccl.Selection, r rules.Rule) bool {
		return s.AllowsAlgorithm(r.Algorithm)
	})
	e.checkSelection(config, nccl.ProtocolVariable, func(s nccl.Selection, r rules.Rule) bool {
		return s.AllowsProtocol(r.Protocol)
	})
	e.checkCTAPolicy()
	for _, name := range []string{"NCCL_MAX_NCHANNELS", "NCCL_MAX_CTAS"} {
		most, _ := strconv.Atoi(e.env.Get(name))
		i := slices.IndexFunc(config.Rules, func(r rules.Rule) bool { return r.Channels > most })
		if most > 0 && i >= 0 {
			e.problem("overrides", "%s=%d is below the %d channels of the rule on line %d",
				name, most, config.Rules[i].Channels, config.Rules[i].Line).cure("unset it")
		}
	}
}

func (e *examination) checkSelection(config *rules.Config, name string, allows func(nccl.Selection, rules.Rule) bool) {
	value := e.env.Get(name)
	if value == "" {
		return
	}
	e.Overrides = strings.TrimPrefix(e.Overrides+" "+name+"="+value, " ")
	overridden := slices.DeleteFunc(slices.Clone(config.Rules), func(r rules.Rule) bool {
		return allows(nccl.ParseSelection(value, r.Collective), r)
	})
	if len(overridden) == 0 {
		e.note("overrides", "%s=%s limits what NCCL offers, but overrides no rule", name, value)
		return
	}
	e.problem("overrides", "%s=%s overrides %s, from line %d",
		name, value, diag.Count(len(overridden), "rule"), overridden[0].Line).cure("unset it")
}

// NCCL takes the policy as a number of two bits, or as their names.
func (e *examination) checkCTAPolicy() {
	value := e.env.Get("NCCL_CTA_POLICY")
	bits, _ := strconv.Atoi(value)
	switch upper := strings.ToUpper(value); {
	case bits&2 != 0 || strings.Contains(upper, "ZERO"):
		e.problem("overrides",
			"NCCL_CTA_POLICY=%s sends some collectives through the copy engines, past any tuner", value).
			cure("unset it where rules must apply")
	case bits&1 != 0 || strings.Contains(upper, "EFFICIENCY"):
		e.problem("overrides",
			"NCCL_CTA_POLICY=%s prefers NVLS, which NCCL stops doing once any tuner is loaded", value).
			cure("unset it, and write rules for NVLS instead")
	}
}
