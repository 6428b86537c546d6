package nccl

import "regexp"

var (
	ofNCCL = regexp.MustCompile(`^(NCCL|RCCL|OFI_NCCL|FI|UCX|SHARP_COLL)_\w{1,100}$`)
	secret = regexp.MustCompile(`KEY$|TOKEN|SECRET|PASSW|UUID|MAGIC`)

	// The tuner's variables are here since a tuner can only choose a Setting.
	noEffectOnSpeed = regexp.MustCompile(`^NCCL_(TUNER_|RAS_|(COMM_ID|HOSTID|SET_THREAD_NAME|CONF_FILE|VERSION|` +
		`HOME|ROOT|ROOT_DIR|DIR|INCLUDE_DIR|LIB_DIR|WARN_ENABLE_DEBUG_INFO)$)|^[NR]CCL_DEBUG|_DUMP_FILE|_LOG_|TIMEOUT`)

	ofNode = regexp.MustCompile(`^(NCCL_(IB_HCA|IB_GID_INDEX|IB_ADDR_RANGE|SOCKET_IFNAME|OOB_NET_IFNAME|TOPO_FILE|` +
		`GRAPH_FILE|MNNVL_CLIQUE_ID|PROXY_CPUSET|TESTS_DEVICE)|UCX_NET_DEVICES|FI_\w+_(IFACE|DEVICE_NAME))$`)
)

// ConcernsNCCL reports whether a variable is NCCL's or a network plugin's, and is safe to show.
func ConcernsNCCL(name string) bool { return ofNCCL.MatchString(name) && !MayBeSecret(name) }

// MayBeSecret reports whether a variable's value must not be shown or stored.
func MayBeSecret(name string) bool { return secret.MatchString(name) }

// LeavesSpeedAlone reports whether a variable is only about logs, timeouts, installation or a process's identity.
func LeavesSpeedAlone(name string) bool { return noEffectOnSpeed.MatchString(name) }

// DescribesNode reports whether a variable names a node's own devices, so that nodes may need different values.
func DescribesNode(name string) bool { return ofNode.MatchString(name) }
