package doctor

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// checkVariables holds the environment to the variables that the rules were tuned
// under. Before anyone has set the plugin up, their absence is to be expected.
func (e *examination) checkVariables(config *rules.Config, isSetUp bool) {
	var held []string
	for _, v := range config.Variables {
		value := e.env.Get(v.Name)
		const differs = "%s:%d: the rules were tuned under %s"
		switch {
		case v.HoldsWith(value):
			held = append(held, v.String())
		case !v.Overrules(value):
			e.note("variables", differs, config.Path, v.Line, v.Against(value)).
				cure("your own value wins; remove it to have the tuned result")
		case isSetUp:
			e.problem("variables", differs, config.Path, v.Line, v.Against(value)).
				cure("give it to every rank, as `nccltune run` does, and see that no start-up file undoes that")
		default:
			e.note("variables", differs, config.Path, v.Line, v.Against(value)).cure("`nccltune run` sees to that")
		}
	}
	if len(held) > 0 {
		e.ok("variables", "as tuned: %s", strings.Join(held, " "))
	}
	for _, w := range measuredUnderOthers(config, e.env) {
		e.note("variables", "%s:%d: %s", w.File, w.Line, w.Cause).cure(w.Cure)
	}
}

// measuredUnderOthers warns of the first rule whose evidence names a variable that is otherwise here.
func measuredUnderOthers(config *rules.Config, env launch.Environment) []diag.Problem {
	tuned := rules.States(config.Variables)
	checked := map[string]bool{}
	for _, r := range config.Rules {
		if checked[r.Evidence.MeasuredUnder] {
			continue
		}
		checked[r.Evidence.MeasuredUnder] = true
		variables, _ := nccl.ParseVariables(r.Evidence.MeasuredUnder) // evidence is only a comment
		var differences []string
		for _, v := range variables {
			if value := env.Get(v.Name); value != v.Value && !slices.Contains(tuned, v) {
				differences = append(differences, rules.Variable{Variable: v}.Against(value))
			}
		}
		if len(differences) > 0 {
			const most = 4
			return []diag.Problem{{
				File: config.Path, Line: r.Line, Cause: "the rule was measured under " + diag.Some(differences, most),
				Cure: "give the job the same variables, or measure again without them",
			}}
		}
	}
	return nil
}

// noteVariables keeps those that nodes are compared by: NCCL's, its network plugins' and the rules'.
func (e *examination) noteVariables(config *rules.Config) {
	var tuned nccl.Variables
	if config != nil {
		tuned = rules.States(config.Variables)
	}
	e.Variables = map[string]string{}
	for _, entry := range e.env {
		name, value, _ := strings.Cut(entry, "=")
		_, isTuned := tuned.Find(name)
		if value != "" && (isTuned || nccl.ConcernsNCCL(name) || launch.IsSetting(name) && !nccl.MayBeSecret(name)) {
			e.Variables[name] = value
		}
	}
}

// comparedElsewhere have a check of their own, by what they lead to.
var comparedElsewhere = []string{
	nccl.AlgorithmVariable, nccl.ProtocolVariable,
	launch.TunerVariable, launch.ConfigVariable, launch.DigestVariable, launch.BaselineVariable,
}

func (e *examination) compareVariables(nodes []Node) {
	nodes = slices.DeleteFunc(slices.Clone(nodes), func(n Node) bool { return n.Variables == nil }) // older releases
	holders := map[string]int{}
	for _, n := range nodes {
		for name := range n.Variables {
			holders[name]++
		}
	}
	for _, name := range slices.Sorted(maps.Keys(holders)) {
		sides := describeSides(nodes, func(n Node) string { return cmp.Or(n.Variables[name], nccl.UnsetWord) })
		if len(sides) == 1 || slices.Contains(comparedElsewhere, name) {
			continue
		}
		const differ = "the ranks differ in %s: %s"
		switch text := strings.Join(sides, "; "); {
		case nccl.LeavesSpeedAlone(name):
			e.note("nodes", differ, name, text)
		case nccl.DescribesNode(name) && holders[name] == len(nodes):
			e.note("nodes", differ, name, text).cure("that is right only if the nodes themselves differ")
		default:
			e.problem("nodes", differ, name, text).
				cure("give every rank the same, or the job may hang or take a slower way")
		}
	}
}
