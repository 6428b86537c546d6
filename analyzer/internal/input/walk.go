package input

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/nccltune/nccltune/internal/diag"
)

// A File is a path and what it leads to, links followed. It may be a folder.
type File struct {
	Path string
	fs.FileInfo
	// Named says that the user gave this path, so that it must be usable.
	Named bool
}

// A Walker looks into folders. It follows links, and enters no folder twice, so
// that links cannot make it loop. Its zero value is ready.
type Walker struct {
	// Problems are the broken links and unreadable subfolders that it has met.
	Problems []diag.Problem

	seen map[Identity]bool
}

// FirstVisit reports whether the walker has not met the file before, under any name.
func (w *Walker) FirstVisit(path string) bool { return w.firstVisitOf(Identify(path)) }

func (w *Walker) firstVisitOf(identity Identity) bool {
	if w.seen[identity] {
		return false
	}
	if w.seen == nil {
		w.seen = map[Identity]bool{}
	}
	w.seen[identity] = true
	return true
}

// Visited reports whether the walker has met the file, under any name.
func (w *Walker) Visited(path string) bool { return w.seen[Identify(path)] }

// List gives all that lies directly in a folder, in the order of the names; or
// nothing if the folder was listed before.
func (w *Walker) List(folder string) ([]File, error) {
	if !w.FirstVisit(folder) {
		return nil, nil
	}
	entries, err := os.ReadDir(folder)
	if err != nil {
		return nil, diag.At(folder, 0, err)
	}
	var files []File
	for _, entry := range entries {
		path := filepath.Join(folder, entry.Name())
		info, err := os.Stat(path)
		if err == nil {
			files = append(files, File{Path: path, FileInfo: info})
		} else if !isHidden(entry.Name()) {
			w.Problems = append(w.Problems, diag.At(path, 0, err))
		}
	}
	return files, nil
}

// Files gives the file at path or, for a folder, the regular files at any depth
// below it that are not hidden. It leaves out those that the walker has met.
func (w *Walker) Files(path string) ([]File, error) {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return nil, diag.At(path, 0, err)
	case info.IsDir():
		return w.filesBelow(path)
	case w.FirstVisit(path):
		return []File{{Path: path, FileInfo: info, Named: true}}, nil
	}
	return nil, nil
}

func (w *Walker) filesBelow(folder string) ([]File, error) {
	entries, err := w.List(folder)
	var files []File
	for _, entry := range entries {
		switch {
		case isHidden(entry.Name()):
		case entry.IsDir():
			below, err := w.filesBelow(entry.Path)
			if err != nil {
				w.Problems = append(w.Problems, diag.At(entry.Path, 0, err))
			}
			files = append(files, below...)
		case entry.Mode().IsRegular() && w.firstVisitOf(identityOf(entry.Path, entry.FileInfo)):
			files = append(files, entry)
		}
	}
	return files, err
}

func isHidden(name string) bool { return strings.HasPrefix(name, ".") }
