package load

import (
	"slices"
	"strconv"

	"github.com/nccltune/nccltune/analyzer/internal/tuning/measure"
	"github.com/nccltune/nccltune/internal/nccl"
	"github.com/nccltune/nccltune/internal/rules"
)

// noteConditions adds the samples' variables and options to the side's setup.
func (c *contents) noteConditions(samples []labelled) (variables, options conditions) {
	variables = newConditions(samples, func(s *measure.Sample) string { return s.Variables })
	options = newConditions(samples, optionsOf)
	for _, list := range variables.lists {
		c.noteVariables(list)
	}
	for _, list := range options.lists {
		for _, option := range list {
			c.side.Setup.SetOption(option.Name, valueOf(option))
		}
	}
	// A table that has neither column says nothing.
	shows := func(s labelled) bool { return s.Variables != measure.UnknownVariables && s.Variables+s.Options != "" }
	c.side.Setup.ShowsVariables = slices.ContainsFunc(samples, shows)
	return variables, options
}

// optionsOf adds the two conditions that a table has columns for.
func optionsOf(s *measure.Sample) string {
	options := s.Options
	if s.PipeOps != rules.Any {
		options += " pipeOps=" + strconv.Itoa(s.PipeOps)
	}
	if s.RegBuff != rules.Any {
		options += " regBuff=" + strconv.Itoa(s.RegBuff)
	}
	return options
}

// conditions are the variables, or the options, that a side's samples have.
type conditions struct {
	// lists has each text that is known, parsed.
	lists map[string]nccl.Variables
	// varying has the part of each text in which some other differs, and that can change a time.
	varying map[string]string
}

func newConditions(samples []labelled, textOf func(*measure.Sample) string) conditions {
	c := conditions{lists: map[string]nccl.Variables{}, varying: map[string]string{}}
	holders := map[nccl.Variable]int{}
	for _, s := range samples {
		text := textOf(s.Sample)
		if _, seen := c.lists[text]; seen || text == measure.UnknownVariables {
			continue
		}
		c.lists[text], _ = nccl.ParseVariables(text) // package measure has checked it
		for _, v := range c.lists[text] {
			holders[v]++
		}
	}
	for text, list := range c.lists {
		c.varying[text] = slices.DeleteFunc(slices.Clone(list), func(v nccl.Variable) bool {
			return holders[v] == len(c.lists) || nccl.LeavesSpeedAlone(v.Name)
		}).String()
	}
	return c
}
