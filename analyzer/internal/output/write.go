package output

import (
	"bufio"
	"crypto/rand"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/nccltune/nccltune/analyzer/internal/input"
)

// writeDescriptor does not open the path again, which would lose the offset and the appending of `>> log`.
func writeDescriptor(descriptor int, path string, fill func(io.Writer) error) error {
	duplicate, err := unix.FcntlInt(uintptr(descriptor), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return err
	}
	return fillAndClose(os.NewFile(uintptr(duplicate), path), fill)
}

func writeDevice(path string, fill func(io.Writer) error) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return fillAndClose(file, fill)
}

// descriptorOf recognizes /dev/stdout, /dev/fd/3 and other links to a descriptor of this process.
func descriptorOf(path string) (descriptor int, ok bool) {
	const mostLinks = 40
	descriptors := input.Resolve("/proc/self/fd")
	for range mostLinks {
		folder := input.Resolve(filepath.Dir(path))
		if folder == descriptors {
			descriptor, err := strconv.Atoi(filepath.Base(path))
			return descriptor, err == nil
		}
		target, err := os.Readlink(path)
		if err != nil {
			break
		}
		path = target
		if !filepath.IsAbs(target) {
			path = filepath.Join(folder, target)
		}
	}
	return 0, false
}

// writeTemporary fills a file that can take the place of path. The caller
// removes it, even after an error.
func writeTemporary(path string, fill func(io.Writer) error) (temp string, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return "", err
	}
	temp = filepath.Join(filepath.Dir(path), ".nccltune-"+rand.Text()+".tmp")
	file, err := os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return "", err
	}
	if err := fillAndClose(file, fill); err != nil {
		return temp, err
	}
	if old, err := os.Stat(path); err == nil {
		return temp, os.Chmod(temp, old.Mode().Perm())
	}
	return temp, nil
}

func fillAndClose(file *os.File, fill func(io.Writer) error) error {
	buffered := bufio.NewWriterSize(file, 64<<10)
	err := fill(buffered)
	if err == nil {
		err = buffered.Flush()
	}
	return errors.Join(err, file.Close())
}
