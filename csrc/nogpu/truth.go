package nogpu

import (
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
)

// docs/stand-in.md explains the columns.
const truthHeader = "simulated,host,pid,comm,comm_rank,nodes,ranks,kernel,collective,bytes,peer," +
	"algorithm,protocol,channels,transport,start_us,gpu_time_us,own_time_us,kernel_time_us"

// A truthFile has a row for each operation that a rank has finished. A nil one takes none.
type truthFile struct {
	mutex sync.Mutex
	file  *os.File
	rows  *csv.Writer
}

func createTruth(path string) (*truthFile, error) {
	if path == "" {
		return nil, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	t := &truthFile{file: file, rows: csv.NewWriter(file)}
	return t, t.rows.Write(strings.Split(truthHeader, ","))
}

func microseconds(ns uint64) string { return fmt.Sprintf("%d.%03d", ns/1000, ns%1000) }

// add writes through, so that the command itself can read the truth of what it has launched.
func (t *truthFile) add(k *running, timeline timeline) {
	if t == nil {
		return
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	for _, o := range k.Operations {
		var peer, algorithm, protocol string
		if o.IsTransfer() {
			peer = strconv.Itoa(o.Peer)
		} else {
			algorithm = o.Algorithm.String()
			protocol = o.Protocol.String()
		}
		s := timeline.operations[o]
		m := k.meetings[o]
		// The writer keeps its first error for close.
		_ = t.rows.Write([]string{
			"yes", k.Host, strconv.Itoa(k.PID), fmt.Sprintf("0x%016x", k.Comm),
			strconv.Itoa(k.Rank), strconv.Itoa(k.Nodes), strconv.Itoa(k.Ranks), strconv.Itoa(k.number),
			o.Collective.String(), strconv.FormatUint(o.Bytes, 10), peer,
			algorithm, protocol, strconv.Itoa(o.ChannelCount()), string(m.medium),
			microseconds(s.startNS), microseconds(s.endNS - s.startNS), microseconds(m.durationNS),
			microseconds(timeline.endNS - k.startNS),
		})
	}
	t.rows.Flush()
}

func (t *truthFile) close() error {
	if t == nil {
		return nil
	}
	t.mutex.Lock()
	defer t.mutex.Unlock()
	t.rows.Flush()
	return errors.Join(t.rows.Error(), t.file.Close())
}
