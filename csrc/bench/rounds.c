/* A launch that runs in rounds, for `nccltune diagnose`. The process that the launcher started touches neither
 * CUDA nor NCCL. In each round it starts a worker, which is one rank of an ordinary launch of its group. So a
 * worker may hang or crash, and no other group and no later round is the worse for it.
 * ncclCommSplit would first need a communicator of all the nodes, which a single hung node would stop.
 * internal/format/benchfile/rounds.go describes the files. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "bench.h"

#define POLL_MICROSECONDS 50000
#define NAME_BYTES 64

struct worker {
  pid_t pid; /* or 0 */
  const char *folder;
  int rank; /* in its group */
};

static void report_host(const char *folder, int rank) {
  char name[NAME_BYTES];
  char host[256] = "";
  snprintf(name, sizeof name, "host-%d", rank);
  gethostname(host, sizeof host - 1);
  const char *path = path_in(folder, name);
  const char *slurm_name = getenv("SLURMD_NODENAME");
  FILE *file = fopen(path, "wxe");
  bool written = file && fprintf(file, "%s\n%s\n", host, slurm_name ? slurm_name : "") > 0 && fclose(file) == 0;
  if (!written) fail("%s: %m: every node must be able to write to the folder of --dir, at the same path", path);
}

/* Returns -1 if the group has been given up, and its folder removed. */
static int create_in_group(const struct worker *w, const char *name) {
  return open(path_in(w->folder, name), O_WRONLY | O_CREAT | O_APPEND, 0666);
}

static _Noreturn void work(const struct worker *w) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  char name[NAME_BYTES];
  snprintf(name, sizeof name, "rank-%d.log", w->rank);
  int log = create_in_group(w, name);
  if (log < 0) _exit(1);
  dup2(log, STDOUT_FILENO);
  dup2(log, STDERR_FILENO);
  unsetenv("NCCL_COMM_ID"); /* which would have every group meet at one address */
  struct script script = read_script(w->folder);
  run_rank(&script, w->rank);
  exit(0);
}

/* The worker has no pid if this rank sits the round out. */
static struct worker start_worker(const char *folder, FILE *round, int own_rank) {
  struct worker w = {0};
  char group[NAME_BYTES];
  int rank;
  while (!w.folder && fscanf(round, "%d %63s %d", &rank, group, &w.rank) == 3)
    if (rank == own_rank) w.folder = path_in(folder, group);
  fclose(round);
  if (!w.folder) return w;
  w.pid = fork();
  if (w.pid < 0) fail("cannot start a worker: %m");
  if (w.pid == 0) work(&w);
  return w;
}

/* It never waits: a worker that is stuck in the driver may outlast even SIGKILL. */
static void report_exit(struct worker *w) {
  int status;
  for (pid_t ended; (ended = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (ended != w->pid) continue;
    char name[NAME_BYTES];
    snprintf(name, sizeof name, "exit-%d-%d", w->rank, WIFSIGNALED(status) ? -WTERMSIG(status) : WEXITSTATUS(status));
    close(create_in_group(w, name));
    w->pid = 0;
  }
}

/* Returns NULL after the last round. */
static FILE *await_round(const char *folder, int number, struct worker *w) {
  char name[NAME_BYTES];
  snprintf(name, sizeof name, "round-%d", number);
  const char *round_path = path_in(folder, name);
  const char *end_path = path_in(folder, "end");
  while (access(end_path, F_OK) != 0) {
    report_exit(w);
    FILE *round = fopen(round_path, "re");
    if (round) return round;
    usleep(POLL_MICROSECONDS);
    if (!refresh(folder)) break;
  }
  return NULL;
}

void run_rounds(const char *folder, int rank) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  report_host(folder, rank);
  struct worker w = {0};
  FILE *round;
  for (int number = 1; (round = await_round(folder, number, &w)); number++) {
    if (w.pid) kill(w.pid, SIGKILL);
    w = start_worker(folder, round, rank);
  }
}
