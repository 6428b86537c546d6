package health

import (
	"slices"
	"strings"

	"github.com/nccltune/nccltune/internal/format/nccllog"
)

// checkPlugins finds a plugin that was asked for by name and did not load. NCCL looks for
// one by default too, and it is usual that there is none.
func checkPlugins(j *job) {
	const cure = "Give the library's whole path, and check with ldd that it loads on every host."
	wanted := j.askedFor("NCCL_NET_PLUGIN")
	if missing := withoutPlugin(wanted, netPlugins, nccllog.NoNetPlugin); len(missing) > 0 && j.needsNetwork() {
		j.report(Finding{
			Kind:    MissingPlugin,
			Summary: "The network plugin that NCCL_NET_PLUGIN names was not found.",
			Cost:    "NCCL uses its own InfiniBand transport, with no SHARP; on EFA and Slingshot it uses sockets.",
			Cure:    cure,
		}, missing, wanted)
	}
	wanted = j.askedFor("NCCL_TUNER_PLUGIN")
	// NCCL 2.27 does not print the variable, only the name that it could not find.
	searched := findSightings(j.processes, events, func(e nccllog.Event) bool {
		return e.Kind == nccllog.NoTunerPlugin && strings.HasSuffix(e.Subject, ".so") &&
			e.Subject != "libnccl-tuner.so" && e.Subject != "libnccl-net.so" && !strings.Contains(e.Subject, "none")
	})
	if missing := withoutPlugin(firstOf(wanted, searched), tuners, nccllog.NoTunerPlugin); len(missing) > 0 {
		j.report(Finding{
			Kind:    MissingPlugin,
			Summary: "The tuner that NCCL_TUNER_PLUGIN names was not found.",
			Cost:    "Its gains are lost. If only some ranks have it, they choose differently and the job can hang.",
			Cure:    cure,
		}, missing, wanted)
	}
}

// askedFor leaves out the names that stand for no plugin.
func (j *job) askedFor(variable string) sightings {
	return findSightings(j.processes, variables, func(v nccllog.Variable) bool {
		return v.Name == variable && v.Value != "" && !strings.Contains(strings.ToLower(v.Value), "none")
	})
}

// withoutPlugin are the processes that loaded no plugin, and say that they looked.
func withoutPlugin(among sightings, loaded processField[string], absent nccllog.EventKind) sightings {
	processes := slices.DeleteFunc(among.processes(), func(p *nccllog.Process) bool { return len(loaded(p)) > 0 })
	return findSightings(processes, events, ofKind(absent))
}
