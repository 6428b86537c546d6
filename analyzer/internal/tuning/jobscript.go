package tuning

import (
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/internal/rules"
)

// jobScript is the lines that apply the rules and their variables.
func (s *Session) jobScript(document *rules.Document) (string, error) {
	config, err := filepath.Abs(s.rulesPath())
	if err != nil {
		return "", err
	}
	var tuned []launch.Variable
	for _, v := range document.Variables() {
		tuned = append(tuned, launch.Variable(v.Variable))
	}
	tuned = s.Env.MaskConfFiles(tuned)
	plugin := launch.Plugin{Library: s.Library, Config: config, Digest: document.Digest(), Baseline: s.Baseline}
	own := plugin.Variables(nil)

	var lines strings.Builder
	lines.WriteString(launch.ScriptLines(tuned))
	for _, v := range slices.Backward(own) {
		value := launch.Quote(v.Value)
		if v.Name == launch.PathVariable {
			value += "${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
		}
		fmt.Fprintf(&lines, "export %s=%s\n", v.Name, value)
	}
	fmt.Fprintln(&lines, "# Under #SBATCH --export=NONE, srun passes them on only with:")
	fmt.Fprintf(&lines, "export %s=ALL\n", launch.SrunExportVariable)

	var options []string
	for _, v := range (launch.Command{Env: s.Env}).WithInherited(slices.Concat(own, tuned)) {
		if !v.Unset {
			options = append(options, "-x", table.Printable(v.Name))
		}
	}
	fmt.Fprintf(&lines, "# Open MPI's mpirun needs: %s\n", strings.Join(options, " "))
	quoted := table.Printable(launch.Quote(config))
	if baseline := s.Baseline.Choice(); baseline != "" {
		quoted += " --baseline " + table.Printable(launch.Quote(baseline))
	}
	fmt.Fprintf(&lines, "# Or, for any launcher and its options: nccltune run --config %s -- COMMAND\n", quoted)
	return lines.String(), nil
}
