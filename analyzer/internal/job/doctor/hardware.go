package doctor

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/nccltune/nccltune/internal/diag"
	"github.com/nccltune/nccltune/internal/rules"
)

// otherHardware warns of the first rule or variable that was measured on a GPU model that
// this node lacks. A node with no GPU, such as one that only launches, gets no warning.
func otherHardware(config *rules.Config) (warnings []diag.Problem) {
	all := provenances(config)
	if !slices.ContainsFunc(all, func(p provenance) bool { return p.Hardware != "" }) {
		return nil
	}
	local := modelsOfDriver(os.DirFS("/proc/driver/nvidia/gpus"))
	if len(local) == 0 {
		local = modelsOfSMI()
	}
	if len(local) == 0 {
		return nil
	}
	for _, p := range all {
		for _, model := range (rules.GPUModels{}).With(p.Hardware) {
			if local.Has(model) {
				continue
			}
			cause := fmt.Sprintf("the %s was tuned on %s, and this node has %s",
				p.noun, model, strings.Join(local, " and "))
			const cure = "tune again here, or measure the rules with `nccltune tune verify`"
			return []diag.Problem{{File: config.Path, Line: p.line, Cause: cause, Cure: cure}}
		}
	}
	return nil
}

func (e *examination) checkHardware(config *rules.Config) {
	for _, w := range otherHardware(config) {
		e.note("rules", "%s:%d: %s", w.File, w.Line, w.Cause).cure(w.Cure)
	}
}

var modelLine = regexp.MustCompile(`(?m)^Model:[ \t]*(.*\S)`)

// modelsOfDriver reads the driver's folder for each GPU. A driver may not know a name yet.
func modelsOfDriver(gpus fs.FS) (models rules.GPUModels) {
	paths, _ := fs.Glob(gpus, "*/information") // the pattern is valid
	for _, path := range paths {
		text, _ := fs.ReadFile(gpus, path) // nvidia-smi is asked if none can be read
		if match := modelLine.FindSubmatch(text); match != nil && string(match[1]) != "Unknown" {
			models = models.With(string(match[1]))
		}
	}
	return models
}

// modelsOfSMI is for a container that hides the driver's folder. It does not hold a job up for long.
func modelsOfSMI() (models rules.GPUModels) {
	const patience = 3 * time.Second
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	query := exec.CommandContext(ctx, "nvidia-smi", "--query-gpu=name", "--format=csv,noheader")
	query.WaitDelay = patience / 10
	names, err := query.Output()
	if err != nil {
		return nil
	}
	for name := range strings.Lines(string(names)) {
		models = models.With(strings.TrimSpace(name))
	}
	return models
}
