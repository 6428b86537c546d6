package nccl

import (
	"fmt"
	"regexp"
	"strconv"

	"github.com/nccltune/nccltune/internal/diag"
)

// RankVariables are how one launcher tells a process its place in the job.
type RankVariables struct {
	Rank string
	// Count holds the number of processes. It is empty if the launcher has no such variable.
	Count string
	// Needs, if it is not empty, must be set as well.
	Needs string
}

// Launchers are in the order in which they are believed, the innermost first:
// torchrun under mpirun under Slurm leaves the variables of all three set. A
// RANK with no LOCAL_RANK beside it may be a scheduler's number of the node.
// SLURM_NTASKS is no count: a batch script has it too, and is one process.
//
// csrc/launcher.h has the same list, and a test holds the two equal.
var Launchers = []RankVariables{
	{Rank: "RANK", Count: "WORLD_SIZE", Needs: "LOCAL_RANK"},
	{Rank: "OMPI_COMM_WORLD_RANK", Count: "OMPI_COMM_WORLD_SIZE"},
	{Rank: "MV2_COMM_WORLD_RANK", Count: "MV2_COMM_WORLD_SIZE"},
	{Rank: "RANK", Count: "WORLD_SIZE"},
	{Rank: "PMIX_RANK"},
	{Rank: "PMI_RANK", Count: "PMI_SIZE"},
	{Rank: "SLURM_PROCID", Count: "SLURM_STEP_NUM_TASKS"},
}

// A Process is one of those that a launcher started.
type Process struct {
	Rank int
	// Count is 0 if the launcher does not say.
	Count int
}

// LaunchedProcess finds the rank that the library records for a process with
// these variables. The count is that of the first launcher that agrees on it.
func LaunchedProcess(getenv func(string) string) (p Process, found bool) {
	for _, launcher := range Launchers {
		rank, hasRank := wholeNumber(getenv(launcher.Rank))
		if !hasRank || launcher.Needs != "" && getenv(launcher.Needs) == "" {
			continue
		}
		if !found {
			p.Rank = rank
			found = true
		}
		count, _ := wholeNumber(getenv(launcher.Count))
		if rank == p.Rank && count > rank {
			p.Count = count
			break
		}
	}
	return p, found
}

// LaunchedTask is LaunchedProcess for a program that divides its work among the
// tasks of mpirun or srun. Outside them it is the only task, also in a training
// job's container, whose every shell has RANK. A malformed variable is an error,
// since going on would do some work twice and some not at all.
func LaunchedTask(getenv func(string) string) (Process, error) {
	for _, launcher := range Launchers {
		rankText := getenv(launcher.Rank)
		countText := getenv(launcher.Count)
		if launcher.Rank == "RANK" || rankText == "" || countText == "" {
			continue
		}
		rank, isNumber := wholeNumber(rankText)
		count, _ := wholeNumber(countText)
		if !isNumber || rank >= count {
			return Process{}, fmt.Errorf("%s=%s and %s=%s name no task",
				launcher.Rank, diag.Quote(rankText), launcher.Count, diag.Quote(countText))
		}
		return Process{Rank: rank, Count: count}, nil
	}
	return Process{Count: 1}, nil
}

var upToNineDigits = regexp.MustCompile(`^[0-9]{1,9}$`)

func wholeNumber(text string) (int, bool) {
	if !upToNineDigits.MatchString(text) {
		return 0, false
	}
	n, err := strconv.Atoi(text)
	return n, err == nil
}
