package benchfile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/nccltune/nccltune/internal/nccl"
)

// ReadScript undoes Text, for a simulator that plays the benchmark's part.
func ReadScript(r io.Reader) (s Script, err error) {
	in := bufio.NewReader(r)
	var hasGroups bool
	var start, step time.Duration
	var candidates, steps int
	_, err = fmt.Fscanf(in, "nccltune-bench 1 %d %t %t %d %d %t %d %d\n",
		&s.Ranks, &s.Spawn, &s.Graphs, &start, &step, &hasGroups, &candidates, &steps)
	s.StartTimeout = start * time.Second
	s.StepTimeout = step * time.Second
	for _, path := range []*string{&s.NCCL, &s.Plugin, &s.Switcher} {
		if err == nil {
			*path, err = readPath(in)
		}
	}
	for hasGroups && len(s.Groups) < s.Ranks && err == nil {
		var group int
		_, err = fmt.Fscanln(in, &group)
		s.Groups = append(s.Groups, group)
	}
	for len(s.Candidates) < candidates && err == nil {
		var c nccl.Setting
		_, err = fmt.Fscanln(in, &c.Algorithm, &c.Protocol, &c.Channels)
		s.Candidates = append(s.Candidates, c)
	}
	for len(s.Steps) < steps && err == nil {
		var t Step
		_, err = fmt.Fscanln(in, &t.Collective, &t.Bytes, &t.Datatype, &t.Candidate, &t.Calls, &t.InPlace, &t.Check)
		s.Steps = append(s.Steps, t)
	}
	return s, err
}

// readPath reads a length, a space, that many bytes, and the end of the line.
func readPath(in *bufio.Reader) (string, error) {
	var length uint16
	_, lengthErr := fmt.Fscan(in, &length)
	text := make([]byte, int(length)+2)
	_, err := io.ReadFull(in, text)
	return string(text[1 : len(text)-1]), errors.Join(lengthErr, err)
}
