package kineto

import (
	"regexp"
	"strings"
)

// Function is a kernel's name without its type, template arguments and parameters.
func Function(kernel string) string {
	name := strings.TrimPrefix(strings.ReplaceAll(kernel, "(anonymous namespace)::", ""), "void ")
	if end := strings.IndexAny(name, "<("); end > 0 {
		name = name[:end]
	}
	return strings.TrimSpace(name)
}

// splitName gives a kernel's namespaces and its own name, in lower case and without underscores.
func splitName(kernel string) (namespaces, own string) {
	name := strings.ReplaceAll(strings.ToLower(Function(kernel)), "_", "")
	if strings.HasPrefix(kernel, "_Z") {
		return name, name // mangled, so the parts are not told apart
	}
	if last := strings.LastIndex(name, "::"); last >= 0 {
		return name[:last], name[last+len("::"):]
	}
	return "", name
}

// A family is kernels that communicate. Its expressions see what splitName gives.
type family struct {
	namespaces, own *regexp.Regexp
	collective      string // empty if the name does not tell
}

func newFamily(namespaces, own, collective string) family {
	return family{regexp.MustCompile(namespaces), regexp.MustCompile(own), collective}
}

// expertLibraries are the namespaces of DeepEP's releases, and of NCCL's port of it.
const expertLibraries = `deepep|int(er|ra)node|hybridep|ncclep|dpsk`

// families are tried in order. Most libraries name a kernel for its collective:
// NCCL, PyTorch's symmetric memory, vLLM, SGLang, FlashInfer and TensorRT-LLM do.
var families = []family{
	newFamily(expertLibraries, `notify`, "deep_ep_notify"),
	newFamily(expertLibraries, `dispatch`, "deep_ep_dispatch"),
	newFamily(expertLibraries, `combine`, "deep_ep_combine"),
	newFamily(expertLibraries+`|symmetricmemory|intranodecomm`, `barrier`, "barrier"),
	newFamily(``, `barrieronstream`, "barrier"), // NVSHMEM
	newFamily(``, `a2adispatch`, "moe_dispatch"),
	newFamily(``, `a2acombine`, "moe_combine"),
	newFamily(``, `allreduce|crossdevicereduce`, "allreduce"),
	newFamily(`pcieipc`, `rsag|push`, "allreduce"), // FlashInfer without NVLink
	newFamily(``, `allgather|^userbuffers.*gpu..ag`, "allgather"),
	newFamily(``, `reducescatter|^userbuffers.*gpu..rs`, "reducescatter"),
	newFamily(``, `^userbuffers.*sum`, "allreduce"), // TensorRT-LLM and Transformer Engine
	newFamily(``, `all(to|2)all|a2av?kernel|exchangesplitandoffset`, "all_to_all"),
	newFamily(``, `ccl.*kernelbroadcast`, "broadcast"),
	newFamily(``, `ccl.*kernelreduce`, "reduce"),
	newFamily(``, `^(z\d+)?mscclkernel`, ""),
}

var (
	// localKernels only prepare or finish a collective. Inductor names what it
	// compiles for the operations around it, collectives among them.
	localKernels = regexp.MustCompile(`^triton(poi|red|per|tem|for|spl)|epilogue|layout|prepare|preprocess|` +
		`converttopk|sparsetodense|densetosparse|checkfornan`)
	// fusedWithMath are kernels whose time is both, and cannot be divided.
	fusedWithMath = regexp.MustCompile(`gemm|matmul`)
	// suggestive are words of communication that other kernels use too.
	suggestive = regexp.MustCompile(
		`all(reduce|gather|toall)|reducescatter|shmem.*(put|get|signal|wait)|multimem|` +
			`(put|wait)signal|userbuffers|lamportpoll|pp(send|recv)|engramfetch`)
	ncclKernels = regexp.MustCompile(`^(z\d+)?[nr]ccl`)
)

// recognize reports whether a kernel communicates, and which collective its name gives.
func recognize(kernel string) (collective string, communicates bool) {
	namespaces, own := splitName(kernel)
	if localKernels.MatchString(own) {
		return "", false
	}
	for _, f := range families {
		if f.namespaces.MatchString(namespaces) && f.own.MatchString(own) && !fusedWithMath.MatchString(own) {
			return f.collective, true
		}
	}
	// A kernel that takes NCCL's types uses its device API.
	lower := strings.ToLower(kernel)
	return "", strings.Contains(lower, "nccl") || strings.Contains(lower, "rccl")
}

// MayCommunicate reports whether work that was not taken for communication has a name that suggests it.
func (l Label) MayCommunicate() bool {
	if l.Kind != Compute {
		return l.Kind == Copy && strings.Contains(l.Name, "PtoP")
	}
	_, own := splitName(l.Name)
	return suggestive.MatchString(own) && !localKernels.MatchString(own)
}

// A Bypass is a way to run a collective in which NCCL asks no tuner.
type Bypass string

// The bypasses. NCCL's ordinary kernels have none.
const (
	Symmetric    Bypass = "symmetric"
	CopyEngine   Bypass = "copy engine"
	OtherLibrary Bypass = "another library's kernel"
)

// Bypass goes by the kernel's name.
func (c *Call) Bypass() Bypass {
	switch _, own := splitName(c.KernelName); {
	case strings.HasPrefix(own, "memcpy") || strings.HasPrefix(own, "amdrocclr"):
		return CopyEngine
	case !ncclKernels.MatchString(own):
		return OtherLibrary
	case strings.Contains(own, "cclsym"):
		return Symmetric
	}
	return ""
}
