package tune

import "syscall"

// ownGroup also has the launcher told if this process is killed outright, so
// that a resumed tuning does not share the GPUs with its last launch.
func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
}
