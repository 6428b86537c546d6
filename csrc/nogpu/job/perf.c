/* A benchmark that takes the flags that `tune` gives nccl-tests, and prints a table of the
 * same shape, so that CI needs no CUDA compiler. One process has -g GPUs; under Open MPI
 * or srun on one machine, each rank has one.
 *
 *   perf all_reduce|all_gather|reduce_scatter|broadcast|reduce [-b BYTES -e BYTES -f FACTOR -g GPUS -n CALLS] */
#define _GNU_SOURCE
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "job.h"

enum { NCCL_FLOAT32 = 7 };

/* Checking is slow, and larger sizes run the same code. */
#define MAX_CHECKED_BYTES (64 << 10)

struct gpu gpus[MAX_GPUS];
int local_gpus = 1;

static const struct collective {
  const char *name, *step, *reduction;
  int root;
  int passes; /* for the bus bandwidth; 0 for a collective with a root */
} collectives[] = {{"all_reduce", "ar", "sum", -1, 2},
                   {"all_gather", "ag", "none", -1, 1},
                   {"reduce_scatter", "rs", "sum", -1, 1},
                   {"broadcast", "bc", "none", 0, 0},
                   {"reduce", "rd", "sum", 0, 0}},
  *collective;

static int number_in(const char *variable, int otherwise) {
  return getenv(variable) ? atoi(getenv(variable)) : otherwise;
}

static bool is_under_open_mpi(void) { return getenv("OMPI_COMM_WORLD_RANK"); }

/* The ranks share the folder of the run, and a parent or a step of Slurm's. */
static struct unique_id share_id(int rank) {
  char path[PATH_MAX], draft[PATH_MAX + 8];
  int launch = is_under_open_mpi() ? (int)getppid() : number_in("SLURM_STEP_ID", (int)getppid());
  snprintf(path, sizeof path, "%s/id-%d-%d", getenv("NOGPU_RUN"), number_in("SLURM_JOB_ID", 0), launch);
  snprintf(draft, sizeof draft, "%s.new", path);
  struct unique_id id;
  FILE *file;
  if (rank == 0) {
    CALL(ncclGetUniqueId, &id);
    file = fopen(draft, "w");
    if (!file || fwrite(&id, sizeof id, 1, file) != 1 || fclose(file) != 0 || rename(draft, path) != 0)
      fail("%s: %m", path);
    return id;
  }
  while (!(file = fopen(path, "r"))) sched_yield();
  if (fread(&id, sizeof id, 1, file) != 1) fail("%s is cut short", path);
  fclose(file);
  return id;
}

static void join(size_t largest) {
  int first = number_in("OMPI_COMM_WORLD_RANK", number_in("SLURM_PROCID", 0));
  int ranks = number_in("OMPI_COMM_WORLD_SIZE", number_in("SLURM_STEP_NUM_TASKS", 1)) * local_gpus;
  int per_node = number_in("NOGPU_RANKS_PER_NODE", ranks);
  struct unique_id id = share_id(first);
  for (int i = 0; i < local_gpus; i++) gpus[i].device = (first + i) % per_node;
  CALL(ncclGroupStart);
  EACH_GPU(g) {
    g->comm = g->communicators;
    *g->comm = (struct communicator){NULL, first + (int)(g - gpus), ranks};
    CALL(ncclCommInitRankConfig, &g->comm->handle, ranks, id, g->comm->rank, &CONFIG(true));
    CALL(cudaStreamCreateWithFlags, &g->stream, 1);
    CALL(cudaMalloc, &g->input, largest);
    CALL(cudaMalloc, &g->output, largest);
  }
  CALL(ncclGroupEnd);
  if (first > 0) return;
  int version;
  char properties[2048]; /* which begin with the name */
  CALL(ncclGetVersion, &version);
  CALL(cudaGetDeviceProperties, properties, 0);
  printf("# nccl-tests version 0.0.0 nccl-headers=%d nccl-library=%d\n", version, version);
  printf("# Collective test starting: %s_perf\n# nThread 1 nGpus %d\n#\n# Using devices\n", collective->name,
         local_gpus);
  for (int rank = 0; rank < ranks; rank++)
    printf("#  Rank %2d Group  0 Pid %6d on node%d device %2d [0000:00:00] %s\n", rank, (int)getpid(), rank / per_node,
           rank % per_node, properties);
  puts("#\n#                                                              out-of-place                       in-place");
  puts("#  size  count  type  redop  root  time  algbw  busbw  #wrong  time  algbw  busbw  #wrong");
  puts("#   (B)  (elements)  (us)  (GB/s)  (GB/s)  (us)  (GB/s)  (GB/s)");
}

static void call(size_t bytes, bool checked) {
  CALL(ncclGroupStart);
  EACH_GPU(g) operate(g, collective->step, bytes, 0, (struct options){NCCL_FLOAT32, checked});
  CALL(ncclGroupEnd);
}

/* It measures out of place only, and prints that twice. Returns the number of wrong elements. */
static size_t measure(size_t bytes, int calls) {
  void *start, *end;
  CALL(cudaEventCreate, &start);
  CALL(cudaEventCreate, &end);
  call(bytes, bytes <= MAX_CHECKED_BYTES);
  CALL(cudaEventRecord, start, gpus->stream);
  for (int i = 0; i < calls; i++) call(bytes, false);
  CALL(cudaEventRecord, end, gpus->stream);
  size_t wrong = 0;
  EACH_GPU(g) CALL(cudaStreamSynchronize, g->stream);
  EACH_GPU(g) wrong += verify(g);
  if (gpus->comm->rank > 0) return wrong;

  float milliseconds;
  CALL(cudaEventElapsedTime, &milliseconds, start, end);
  int ranks = gpus->comm->ranks;
  double us = 1e3 * (double)milliseconds / calls;
  double gbps = (double)bytes / us / 1e3;
  double bus_gbps = collective->passes ? gbps * collective->passes * (ranks - 1) / ranks : gbps;
  size_t count = bytes / sizeof(float) / (collective->passes == 1 ? (size_t)ranks : 1);
  printf("%12zu %12zu  float  %s  %d", bytes, count, collective->reduction, collective->root);
  for (int placement = 0; placement < 2; placement++) printf("  %.2f  %.2f  %.2f  %zu", us, gbps, bus_gbps, wrong);
  puts("");
  return wrong;
}

int main(int argc, char **argv) {
  for (size_t i = 0; argc > 1 && i < sizeof collectives / sizeof *collectives; i++)
    if (strcmp(argv[1], collectives[i].name) == 0) collective = &collectives[i];
  if (!collective || !getenv("NOGPU_RUN")) fail("usage, under nccl-nogpu: perf COLLECTIVE [FLAGS of nccl-tests]");
  size_t first = 1 << 10, last = 1 << 30, factor = 2;
  int calls = 20;
  for (int flag; (flag = getopt(argc - 1, argv + 1, "b:e:f:g:n:w:c:d:")) != -1;) {
    if (flag == '?') return 2;
    size_t value = strtoull(optarg, NULL, 10);
    if (flag == 'b') first = value;
    if (flag == 'e') last = value;
    if (flag == 'f') factor = value;
    if (flag == 'g') local_gpus = (int)value;
    if (flag == 'n') calls = (int)value;
  }
  if (first == 0 || factor < 2 || local_gpus < 1 || local_gpus > MAX_GPUS || calls < 1) fail("a flag is out of range");
  setlinebuf(stdout);
  load_api();
  join(last);
  /* As nccl-tests does, it cuts each rank's share down to 16 bytes. */
  size_t unit = collective->passes == 1 ? 16 * (size_t)gpus->comm->ranks : sizeof(float);
  size_t wrong = 0;
  for (size_t bytes = first; bytes <= last; bytes *= factor) wrong += measure(bytes / unit * unit, calls);
  if (gpus->comm->rank == 0) printf("# Out of bounds values : %zu %s\n", wrong, wrong ? "FAILED" : "OK");
  if (gpus->comm->rank == 0)
    printf("# Avg bus bandwidth    : 0\n# Collective test concluded: %s_perf\n", collective->name);
  EACH_GPU(g) CALL(ncclCommDestroy, g->comm->handle);
  return wrong > 0;
}
