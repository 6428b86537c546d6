package input

import (
	"os"
	"path/filepath"
	"syscall"
)

// An Identity is equal for all paths to one file, whether or not it exists yet.
type Identity struct {
	device, inode uint64
	future        string // the resolved path of a file that does not exist
}

// Identify sees through symbolic links, hard links and relative paths.
func Identify(path string) Identity {
	info, err := os.Stat(path)
	if err != nil {
		return Identity{future: Resolve(path)}
	}
	return identityOf(path, info)
}

func identityOf(path string, info os.FileInfo) Identity {
	if stat, ok := info.Sys().(*syscall.Stat_t); ok {
		return Identity{device: uint64(stat.Dev), inode: stat.Ino} //nolint:unconvert // Dev is an int32 on macOS
	}
	return Identity{future: Resolve(path)}
}

// Resolve makes a path absolute, and follows the links in as much of it as exists.
func Resolve(path string) string {
	if !filepath.IsAbs(path) {
		if folder, err := os.Getwd(); err == nil {
			path = folder + "/" + path // not cleaned, since link/.. is the parent of the link's target
		}
	}
	if target, err := filepath.EvalSymlinks(path); err == nil {
		return target
	}
	folder, name := filepath.Split(path)
	if len(folder) <= 1 {
		return path
	}
	return filepath.Join(Resolve(folder[:len(folder)-1]), name)
}
