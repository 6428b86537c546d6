package nogpu

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/nccltune/nccltune/csrc/nogpu/debuginfo"
	"github.com/nccltune/nccltune/csrc/nogpu/kernel"
	"github.com/nccltune/nccltune/internal/diag"
)

// A library is one build of libnccl.
type library struct {
	path     string
	layout   *kernel.Layout
	settings []string // for the C half: offsets, and the functions to redirect
}

func openLibrary(prefix string) (*library, error) {
	path, err := filepath.Abs(filepath.Join(prefix, "lib", "libnccl.so.2"))
	if err != nil {
		return nil, err
	}
	l := &library{path: path}
	if err := l.read(); err != nil {
		problem := diag.At(path, 0, err)
		problem.Cure = "give --nccl the prefix of conda-forge's nccl package, 2.22 or later"
		return nil, problem
	}
	return l, nil
}

func (l *library) read() error {
	binary, err := debuginfo.Open(l.path)
	if err != nil {
		return err
	}
	l.layout, err = kernel.ReadLayout(binary)
	if err != nil {
		return err
	}
	offsets, err := findOffsets(binary)
	l.settings = append(findRedirections(binary), offsets...)
	return err
}

// findOffsets gives -1 for a field that this release lacks.
func findOffsets(binary *debuginfo.Binary) ([]string, error) {
	paths := strings.Fields(`ncclProxyArgs.state
		ncclKernelPlan.comm ncclKernelPlan.kernelArgsSize ncclKernelPlan.isSymColl
		cudaDeviceProp.name cudaDeviceProp.uuid cudaDeviceProp.totalGlobalMem cudaDeviceProp.warpSize
		cudaDeviceProp.maxThreadsPerBlock cudaDeviceProp.maxThreadsPerMultiProcessor cudaDeviceProp.major
		cudaDeviceProp.minor cudaDeviceProp.multiProcessorCount cudaDeviceProp.pciBusID`)
	var settings []string
	for _, path := range paths {
		name, member, _ := strings.Cut(path, ".")
		record, err := binary.Type(name)
		if err != nil {
			return nil, err
		}
		field := debuginfo.FindField(record, member)
		switch {
		case field.Exists():
			settings = append(settings, fmt.Sprintf("%s %d", path, field.Offset))
		case member == "isSymColl":
			settings = append(settings, path+" -1")
		default:
			return nil, fmt.Errorf("no field %s", path)
		}
	}
	return settings, nil
}

var runtimeFunction = regexp.MustCompile(`^cuda[A-Z]\w*$`)

func findRedirections(binary *debuginfo.Binary) []string {
	const detourBytes = 23
	replacements := map[string]string{
		"sendProxyProgress": "nogpu_end_transfer",
		"recvProxyProgress": "nogpu_end_transfer",
	}
	if _, isCUDA12 := binary.Symbol("cudaGetDeviceProperties_v2"); !isCUDA12 {
		replacements["cudaGetDriverEntryPoint"] = "nogpu_get_driver_entry_point_v11"
	}
	var settings []string
	for _, s := range binary.Symbols {
		name, replaced := replacements[s.Name]
		if !replaced && runtimeFunction.MatchString(s.Name) {
			name = s.Name
		}
		if name != "" && s.IsFunction && s.Size >= detourBytes {
			settings = append(settings, fmt.Sprintf("redirect %x %s", s.Offset, name))
		}
	}
	return settings
}
