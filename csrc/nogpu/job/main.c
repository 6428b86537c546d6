/* A client of NCCL's public API, whose steps are its arguments. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "job.h"

static const char usage[] =
    "usage: job [--nonblocking] NODES GPUS_PER_NODE STEP...\n"
    "Each rank is a process; with 0 nodes, one process has all the GPUs. Bytes are as a tuner counts them.\n"
    "  ar:BYTES ag:BYTES rs:BYTES bc:BYTES:ROOT rd:BYTES:ROOT   a collective\n"
    "  ring:BYTES a2a:BYTES   sends and receives: to the next rank, or all to all\n"
    "  [ STEP... ]            a group\n"
    "  xN{ STEP... }          repeat\n"
    "  @RANK{ STEP... }       on one rank only\n"
    "  { STEP... }  replay    capture a graph; launch it\n"
    "  !{ STEP... }           capture without waiting for the GPU first\n"
    "  split:N  world         go on in communicators of N ranks; go back\n"
    "  type:N                 NCCL's number of the datatype, at first 7 (float32)\n"
    "  check                  from here on, check the results of float32 calls of up to 8 MiB outside graphs\n"
    "  env:RANK:NAME=VALUE    set a variable on one rank, before anything else\n"
    "  sync  sleep:MS         wait\n"
    "  abort  exit            end with ncclCommAbort; end with no call at all\n";

struct gpu gpus[MAX_GPUS];
int local_gpus = 1;

/* Returns a rank in each child. The parent exits, with 1 at the first rank that fails, which ends the rest. */
static int fork_ranks(int ranks) {
  for (int rank = 0; rank < ranks; rank++) {
    pid_t child = fork();
    if (child < 0) fail("fork: %m");
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    return rank;
  }
  for (int status; wait(&status) > 0;) {
    if (WIFSIGNALED(status)) fail("a rank was ended by signal %d", WTERMSIG(status));
    if (WEXITSTATUS(status) != 0) fail("a rank exited with status %d", WEXITSTATUS(status));
  }
  exit(0);
}

static void set_variable(const char *name, const char *prefix, int number) {
  char value[32];
  snprintf(value, sizeof value, "%s%d", prefix, number);
  setenv(name, value, true);
}

/* Takes the leading env: steps, and returns the rest. */
static char **set_variables(char **steps, int rank) {
  int target, length;
  for (; *steps && sscanf(*steps, "env:%d:%n", &target, &length) == 1; steps++)
    if (target == rank) putenv(*steps + length);
  return steps;
}

/* Rank 0 writes the id once for each of the others. */
static struct unique_id share_id(const int channel[2], int rank, int processes) {
  struct unique_id id;
  if (rank > 0 && read(channel[0], &id, sizeof id) != sizeof id) fail("no id from rank 0");
  if (rank > 0) return id;
  CALL(ncclGetUniqueId, &id);
  for (int i = 1; i < processes; i++)
    if (write(channel[1], &id, sizeof id) != sizeof id) fail("cannot share the id: %m");
  return id;
}

static void make_buffers(char **steps) {
  size_t largest = 1;
  for (size_t bytes; *steps; steps++)
    if (sscanf(*steps, "%*[^:]:%zu", &bytes) == 1 && bytes > largest) largest = bytes;
  EACH_GPU(g) {
    const unsigned non_blocking = 1;
    CALL(cudaStreamCreateWithFlags, &g->stream, non_blocking);
    CALL(cudaMalloc, &g->input, largest);
    CALL(cudaMalloc, &g->output, largest);
  }
}

static void join(struct unique_id id, int first_rank, int ranks, int per_node, bool blocking) {
  int devices;
  CALL(cudaGetDeviceCount, &devices);
  if (per_node > devices) fail("a node has only %d GPUs", devices);
  for (int i = 0; i < local_gpus; i++) gpus[i].device = (first_rank + i) % per_node;
  struct config config = CONFIG(blocking);
  start_group();
  EACH_GPU(g) {
    g->comm = &g->communicators[g->count++];
    *g->comm = (struct communicator){NULL, first_rank + (int)(g - gpus), ranks};
    CALL(ncclCommInitRankConfig, &g->comm->handle, ranks, id, g->comm->rank, &config);
  }
  end_group();
}

int main(int argc, char **argv) {
  setlinebuf(stdout); /* so that no rank tears the lines of another */
  bool blocking = argc < 2 || strcmp(argv[1], "--nonblocking") != 0;
  char **arguments = argv + 1 + !blocking;
  int nodes = arguments[0] && arguments[1] ? atoi(arguments[0]) : -1;
  int per_node = nodes >= 0 ? atoi(arguments[1]) : 0;
  if (per_node < 1 || per_node > MAX_GPUS) {
    fputs(usage, stderr);
    return 2;
  }
  int channel[2];
  if (pipe(channel) != 0) fail("pipe: %m");
  int processes = nodes ? nodes * per_node : 1;
  int rank = nodes ? fork_ranks(processes) : 0;
  if (nodes) {
    set_variable("RANK", "", rank);
    set_variable("LOCAL_RANK", "", rank % per_node);
    set_variable("NCCL_HOSTID", "node", rank / per_node);
  } else {
    local_gpus = per_node;
  }
  char **steps = set_variables(arguments + 2, rank);
  load_api();
  join(share_id(channel, rank, processes), rank, processes * local_gpus, per_node, blocking);
  make_buffers(steps);
  perform(steps);
  finish();
  return 0;
}
