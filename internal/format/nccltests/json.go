package nccltests

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/nccl"
)

var jsonStart = regexp.MustCompile(`^\s*\{\s*"`)

// A loose number may be null, or a string such as "nan" or "    -1".
type loose struct {
	value float64
	set   bool
}

func (l *loose) UnmarshalJSON(text []byte) error {
	v, err := strconv.ParseFloat(strings.Trim(string(text), `" `), 64)
	*l = loose{v, err == nil}
	return nil
}

type jsonPlacement struct {
	Time    loose `json:"time"`
	CPUTime loose `json:"cpu_time"`
	AlgBW   loose `json:"alg_bw"`
	BusBW   loose `json:"bus_bw"`
	Wrong   loose `json:"nwrong"`
}

type jsonFile struct {
	Args        list[string] `json:"args"`
	Env         list[string] `json:"env"`
	NCCLVersion loose        `json:"nccl_version"`
	Config      *struct {
		Aggregated int    `json:"aggregated_iterations"`
		Threads    uint16 `json:"nthreads"`
		GPUs       uint16 `json:"ngpus"`
		Graph      int    `json:"graph"`
		Devices    list[struct {
			Group    int    `json:"group"`
			Hostname string `json:"hostname"`
			Info     string `json:"device_info"`
		}] `json:"devices"`
	} `json:"config"`
	Results list[struct {
		Size       uint64         `json:"size"`
		Count      uint64         `json:"count"`
		Type       string         `json:"type"`
		Reduction  string         `json:"redop"`
		Root       loose          `json:"root"`
		OutOfPlace *jsonPlacement `json:"out_of_place"`
		InPlace    *jsonPlacement `json:"in_place"`
	}] `json:"results"`
	OutOfBounds struct {
		Count loose `json:"count"`
	} `json:"out_of_bounds"`
	Errors list[string] `json:"errors"`
}

func decodeJSON(name string, r io.Reader) (file jsonFile, err error) {
	text, err := readJSONText(name, r)
	if err != nil {
		return file, err
	}
	if err := json.Unmarshal(text, &file); err != nil {
		if errors.Is(err, errTooManyRows) {
			return file, diag.At(name, 0, err)
		}
		p := diag.Problem{
			File: name, Cause: "the JSON is not nccl-tests': " + err.Error(),
			Cure: "give a file written by -J, or the text output",
		}
		if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
			p.Line = 1 + bytes.Count(text[:syntax.Offset], []byte("\n"))
			p.Cause = "the JSON is broken, as it is after a failed run: " + err.Error()
		}
		return file, p
	}
	if file.Config == nil && file.Results == nil {
		return file, diag.Problem{
			File: name, Cause: "the JSON has no config and no results", Cure: "give a file written by nccl-tests' -J",
		}
	}
	return file, nil
}

func readJSON(name string, r io.Reader) (Test, error) {
	t := Test{Line: 1, Aggregated: 1, Variables: map[string]string{}, clues: newClues()}
	file, err := decodeJSON(name, r)
	if err != nil {
		return t, err
	}
	if len(file.Args) > 0 {
		t.Binary = path.Base(file.Args[0])
	}
	for _, variable := range file.Env { // the rest may hold secrets
		t.noteVariable(variable)
		name, value, _ := strings.Cut(variable, "=")
		if m := forcingName.FindStringSubmatch(name); m != nil && nccl.ConcernsNCCL(name) {
			t.Variables[m[1]] = value
		}
	}
	if file.NCCLVersion.set {
		t.NCCLVersion = release(int(file.NCCLVersion.value))
	}
	if file.Config != nil {
		// The list has one device for each process, however many it drives.
		ranks := int(max(file.Config.Threads, 1)) * int(max(file.Config.GPUs, 1))
		var devices []device
		for i, d := range file.Config.Devices {
			devices = append(devices, device{
				rank: i, group: d.Group, host: d.Hostname, gpu: keep(strings.TrimSpace(d.Info)), ranks: ranks,
			})
		}
		t.place(devices)
		t.Aggregated = max(file.Config.Aggregated, 1)
	}
	t.OutOfBounds = file.OutOfBounds.Count.value > 0
	t.Failure = strings.TrimSpace(strings.Join(file.Errors, " "))
	for _, result := range file.Results {
		row := Row{
			Bytes: result.Size, Count: result.Count, Type: keep(strings.TrimSpace(result.Type)),
			Reduces: result.Reduction != "" && result.Reduction != "none",
			Rooted:  result.Root.set && result.Root.value >= 0, printedSetting: nccl.DefaultSetting,
		}
		t.clues.noteReduction(strings.TrimSpace(result.Reduction))
		t.addJSON(row, result.OutOfPlace)
		row.InPlace = true
		t.addJSON(row, result.InPlace)
	}
	t.Conditions = file.conditions(&t.clues)
	return t, nil
}

func (file *jsonFile) conditions(c *clues) Conditions {
	for _, variable := range file.Env { // the rest may hold secrets
		name, value, _ := strings.Cut(variable, "=")
		if nccl.ConcernsNCCL(name) && nccl.CheckVariableName(name) == nil && len(c.echoed) < mostVariables {
			c.echoed[name] = keep(value)
		}
	}
	c.readArguments(file.Args)
	if config := file.Config; config != nil {
		c.setOption(ThreadsOption, strconv.Itoa(int(max(config.Threads, 1))))
		c.setOption(GPUsOption, strconv.Itoa(int(max(config.GPUs, 1))))
		c.setOption("agg_iters", strconv.Itoa(max(config.Aggregated, 1)))
		c.setOption(GraphOption, strconv.Itoa(config.Graph))
	}
	all := c.conditions(false)
	all.ShowsEnvironment = len(file.Env) > 0
	return all
}

func (t *Test) addJSON(row Row, p *jsonPlacement) {
	if p == nil || row.Bytes == 0 {
		return
	}
	t.CPUTime = t.CPUTime || p.CPUTime.set
	row.Micros = max(p.Time.value, p.CPUTime.value)
	row.AlgBW = p.AlgBW.value
	row.BusBW = p.BusBW.value
	row.Wrong = Unchecked
	if p.Wrong.set && p.Wrong.value == 0 {
		row.Wrong = 0
	} else if p.Wrong.set {
		row.Wrong = 1
		if p.Wrong.value > 1 {
			row.Wrong = int(min(p.Wrong.value, math.MaxInt32))
		}
	}
	if row.Micros > 0 && !math.IsInf(row.Micros, 0) {
		t.Rows = append(t.Rows, row)
	} else if t.Failure == "" {
		t.Failure = fmt.Sprintf("no time for %d bytes", row.Bytes)
	}
}
