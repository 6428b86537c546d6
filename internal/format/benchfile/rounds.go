package benchfile

import (
	"fmt"
	"strings"
)

// A launch in rounds has a script with no steps. Each rank first writes its host file. Then, for each
// round, nccltune makes a folder with an ordinary script for each group, and writes the round's file.
// A rank runs its part in a process of its own, and leaves a log and an exit file in its group's folder.
const (
	// RoundsFlag follows the folder on the benchmark's command line.
	RoundsFlag = "--in-rounds"
	// EndName is the file that comes after the last round.
	EndName = "end"
	// HungStatus is that of a rank that waited too long.
	HungStatus = 3
)

// HostName is the file in which a rank names its host.
func HostName(rank int) string { return fmt.Sprint("host-", rank) }

// ParseHost reads a host file, unless it is not yet whole. Slurm's name for the node may be empty.
func ParseHost(text string) (host, slurmName string, whole bool) {
	lines := strings.Split(text, "\n")
	if len(lines) < 3 {
		return "", "", false
	}
	return lines[0], lines[1], true
}

// RoundName is the file that starts a round. They count from 1.
func RoundName(round int) string { return fmt.Sprint("round-", round) }

// GroupName is the folder of a group.
func GroupName(round, group int) string { return fmt.Sprintf("round-%d-group-%d", round, group) }

// RoundText is a round's file, for groups that are lists of the launch's ranks.
func RoundText(round int, groups [][]int) string {
	var text strings.Builder
	for group, ranks := range groups {
		for rankInGroup, rank := range ranks {
			fmt.Fprintln(&text, rank, GroupName(round, group), rankInGroup)
		}
	}
	return text.String()
}

// LogName is the file of all that a rank of a group printed.
func LogName(rankInGroup int) string { return fmt.Sprintf("rank-%d.log", rankInGroup) }

// An Exit is how a rank of a group ended.
type Exit struct {
	Rank int
	// Status is below 0 for a signal.
	Status int
}

// ParseExit reads the name of a file in a group's folder.
func ParseExit(name string) (exit Exit, isExit bool) {
	_, err := fmt.Sscanf(name, "exit-%d-%d", &exit.Rank, &exit.Status)
	return exit, err == nil
}
