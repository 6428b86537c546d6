package view

import (
	"bytes"
	"io"
	"os"
	"path/filepath"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/nccltune/nccltune/analyzer/internal/output/page"
	"github.com/nccltune/nccltune/analyzer/internal/output/table"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/flightrec"
	"github.com/nccltune/nccltune/analyzer/internal/ranks/torchtrace"
	"github.com/nccltune/nccltune/internal/diag"
)

// Write completes the folder and publishes it.
func (f *Folder) Write(r Report) error {
	if err := f.write(r); err != nil {
		return diag.At(f.path, 0, err)
	}
	return nil
}

func (f *Folder) write(r Report) error {
	lists := []struct {
		*list
		fill func(*list)
	}{
		{&list{path: filepath.Join(f.staging, schedulesFile)}, r.writeSchedules},
		{&list{path: filepath.Join(f.staging, estimatesFile)}, r.writeEstimates},
		{&f.events, func(*list) {}},
		{&list{path: filepath.Join(f.staging, estimatedTraceFile)}, r.writeEstimatedTrace},
	}
	exists := make([]bool, len(lists))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, l := range lists {
		group.Go(func() (err error) {
			l.fill(l.list)
			exists[i], err = l.close()
			return err
		})
	}
	logs := map[int]*torchtrace.Log{}
	dumps := map[int]*flightrec.Dump{}
	for _, log := range r.Logs {
		logs[log.Rank] = log
	}
	for _, dump := range r.Dumps {
		dumps[dump.Rank] = dump
	}
	for _, rank := range r.Ranks {
		group.Go(func() error { return f.writeRank(r, rank, logs[rank], dumps[rank]) })
	}
	if err := group.Wait(); err != nil {
		return err
	}

	downloads := page.Links{{Text: findingsFile, Href: findingsFile}}
	for i, l := range lists {
		if name := filepath.Base(l.path); exists[i] {
			downloads = append(downloads, page.Link{Text: name, Href: name})
		}
	}
	for name, fill := range map[string]func(io.Writer) error{
		indexFile:    r.index(downloads).Write,
		findingsFile: func(w io.Writer) error { return table.EncodeJSON(w, r.JSON()) },
		markerFile: func(w io.Writer) error {
			_, err := io.WriteString(w, "Written by `nccltune ranks`, whose --overwrite may replace this folder.\n")
			return err
		},
	} {
		if err := f.stage(name, fill); err != nil {
			return err
		}
	}
	return f.publish()
}

func (f *Folder) writeRank(r Report, rank int, log *torchtrace.Log, dump *flightrec.Dump) error {
	dir := rankFolder(rank)
	if err := os.Mkdir(filepath.Join(f.staging, dir), 0o777); err != nil {
		return err
	}
	if err := f.stage(filepath.Join(dir, indexFile), r.rankPage(rank, log, dump).Write); err != nil || log == nil {
		return err
	}
	return f.stage(filepath.Join(dir, parityFile), func(w io.Writer) error { return writeParity(w, log) })
}

// stage needs no temporary name of its own, since the whole folder has one.
func (f *Folder) stage(name string, fill func(io.Writer) error) error {
	var content bytes.Buffer
	if err := fill(&content); err != nil {
		return err
	}
	return os.WriteFile(filepath.Join(f.staging, name), content.Bytes(), 0o666)
}
