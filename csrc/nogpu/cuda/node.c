/* Which simulated host a process is on: NCCL_HOSTID, set here for the ranks of a launcher. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "nogpu.h"

static const char *launcher_rank(void) {
  static const char *const names[] = {"RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "SLURM_PROCID"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (getenv(names[i])) return getenv(names[i]);
  return NULL;
}

/* main is given the environment as constructors leave it. That must not be the array of
 * setenv, which its next call frees: nccl-tests walks main's after MPI has set variables. */
static void set_host(const char *name) {
  setenv("NCCL_HOSTID", name, true);
  size_t count = 0;
  while (environ[count]) count++;
  environ = memcpy(zeroed((count + 1) * sizeof *environ), environ, count * sizeof *environ);
}

__attribute__((constructor)) static void place_rank(void) {
  const char *per_node = getenv("NOGPU_RANKS_PER_NODE");
  const char *rank = launcher_rank();
  if (per_node && atoi(per_node) > 0 && rank) {
    char name[32];
    snprintf(name, sizeof name, "node%d", atoi(rank) / atoi(per_node));
    set_host(name);
  } else if (getenv("SLURMD_NODENAME") && getenv("SLURM_STEP_ID")) {
    set_host(getenv("SLURMD_NODENAME"));
  }
}

const char *node_name(void) {
  const char *name = getenv("NCCL_HOSTID");
  return name ? name : "node0";
}

int node_number(void) {
  const char *name = node_name();
  return atoi(name + strcspn(name, "0123456789"));
}

/* nccl-tests picks its GPU, and a recording names its host, by this. A launcher keeps the real name. */
EXPORT int gethostname(char *name, size_t size) {
  struct utsname real;
  uname(&real);
  snprintf(name, size, "%s", getenv("NCCL_HOSTID") || nccl_load_address() ? node_name() : real.nodename);
  return 0;
}
