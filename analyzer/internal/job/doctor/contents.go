package doctor

import (
	"bytes"
	"debug/elf"
	"regexp"
	"slices"

	"github.com/nccltune/nccltune/analyzer/internal/job/launch"
)

// contents is what a library is, as far as its file tells.
type contents struct {
	hasTuner, isOurs bool
	// readsRules says that it has a use of its own for NCCL_TUNER_CONFIG_FILE, as NVIDIA's example does.
	readsRules bool
	// predatesBaselines says that it is ours, of release 0.1.0, which can keep no other tuner.
	predatesBaselines bool
}

var tunerSymbol = regexp.MustCompile(`^ncclTunerPlugin_v[2-6]$`)

func inspect(path string) (c contents) {
	f, err := elf.Open(path)
	if err != nil {
		return c
	}
	defer f.Close()
	symbols, _ := f.DynamicSymbols() // an empty library has none
	c.hasTuner = slices.ContainsFunc(symbols, func(s elf.Symbol) bool {
		return s.Section != elf.SHN_UNDEF && tunerSymbol.MatchString(s.Name)
	})
	if c.hasTuner {
		text := constants(f)
		c.isOurs = bytes.Contains(text, []byte(logPrefix))
		c.readsRules = bytes.Contains(text, []byte(launch.ConfigVariable))
		c.predatesBaselines = c.isOurs && !bytes.Contains(text, []byte(launch.BaselineVariable))
	}
	return c
}
