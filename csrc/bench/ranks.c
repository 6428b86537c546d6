/* Starting the ranks, and bringing them together. They need no MPI: NCCL's id goes through the launch's folder. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "../launcher.h"
#include "bench.h"

#define MAX_VALUES 7

/* The parent exits with the first rank that fails, and that ends the others. */
static int spawn(int ranks) {
  for (int rank = 0; rank < ranks; rank++) {
    pid_t child = fork();
    if (child < 0) fail("cannot start rank %d: %m", rank);
    if (child > 0) continue;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    char number[16];
    snprintf(number, sizeof number, "%d", rank);
    setenv("RANK", number, true);
    setenv("LOCAL_RANK", number, true);
    return rank;
  }
  for (int status; wait(&status) > 0;) {
    if (WIFSIGNALED(status)) fail("a rank was ended by %s", strsignal(WTERMSIG(status)));
    if (WEXITSTATUS(status) != 0) _exit(WEXITSTATUS(status));
  }
  _exit(0);
}

/* Returns 0 where it is not known. Launchers may be nested, and the innermost starts the most. */
static int count_launched(void) {
  static const char *const names[] = {"WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE",
                                      "SLURM_STEP_NUM_TASKS"};
  if (is_set("RANK") && !is_set("WORLD_SIZE")) return 0; /* a script numbers the ranks itself */
  int most = 0;
  for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
    int count = atoi(variable(names[i]));
    if (count > most) most = count;
  }
  return most;
}

void require_all_ranks(const struct script *script) {
  int launched = script->spawn ? 0 : count_launched();
  if (launched > 0 && launched < script->ranks)
    fail("the launcher started %d of the shape's %d ranks: put {ranks} or {nodes} in its options", launched,
         script->ranks);
}

int become_rank(const struct script *script) {
  if (script->spawn) return spawn(script->ranks);
  const char *rank = launcher_rank();
  if (!*rank) fail("the launcher gave no rank: use mpirun, srun or torchrun --no-python");
  if (atoi(rank) >= script->ranks)
    fail("the launcher started rank %s, and the shape has %d ranks", rank, script->ranks);
  return atoi(rank);
}

/* A launcher may show a rank only its own GPU, or all of its node's. */
static int choose_gpu(int rank, int gpus) {
  static const char *const names[] = {"LOCAL_RANK", "OMPI_COMM_WORLD_LOCAL_RANK", "MV2_COMM_WORLD_LOCAL_RANK",
                                      "MPI_LOCALRANKID", "SLURM_LOCALID"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    if (is_set(names[i])) return atoi(variable(names[i])) % gpus;
  return rank % gpus;
}

static ncclUniqueId share_id(const char *folder, int rank) {
  const char *path = path_in(folder, "id");
  ncclUniqueId id;
  FILE *file;
  if (rank == 0) {
    NCCL(ncclGetUniqueId, &id);
    const char *draft = path_in(folder, "id.new");
    file = fopen(draft, "we");
    bool written = file && fwrite(&id, sizeof id, 1, file) == 1 && fclose(file) == 0;
    if (!written || rename(draft, path) != 0) fail("%s: %m", path);
    return id;
  }
  while (!(file = fopen(path, "re"))) {
    usleep(5000);
    refresh(folder);
  }
  if (fread(&id, sizeof id, 1, file) != 1) fail("%s is cut short", path);
  fclose(file);
  return id;
}

void combine(const struct bench *b, double *values, int count, ncclRedOp_t operation) {
  if (b->switcher) b->switcher->choose(NO_RULES, false);
  /* The last value has a known result, so that a broken cluster cannot pass for a measurement. */
  double all[MAX_VALUES + 1];
  memcpy(all, values, (size_t)count * sizeof *all);
  all[count] = 1;
  size_t bytes = (size_t)(count + 1) * sizeof *all;
  CUDA(cuMemcpyHtoDAsync_v2, b->scratch, all, bytes, b->stream);
  NCCL(ncclAllReduce, (void *)b->scratch, (void *)b->scratch, (size_t)count + 1, TYPE_FLOAT64, operation, b->world.comm,
       b->stream);
  CUDA(cuMemcpyDtoHAsync_v2, all, b->scratch, bytes, b->stream);
  CUDA(cuStreamSynchronize, b->stream);
  if (all[count] != (operation == OPERATOR_SUM ? b->world.ranks : 1))
    fail("a plain all-reduce of %zu bytes gave a wrong result", bytes);
  memcpy(values, all, (size_t)count * sizeof *all);
}

struct description {
  char host[80], bus[32], name[128];
  int pid, device;
};

static void describe_ranks(const struct bench *b, CUdevice device, int results) {
  struct description own = {.pid = getpid(), .device = device};
  gethostname(own.host, sizeof own.host - 1);
  CUDA(cuDeviceGetPCIBusId, own.bus, sizeof own.bus, device);
  CUDA(cuDeviceGetName, own.name, sizeof own.name, device);
  size_t bytes = (size_t)b->world.ranks * sizeof own;
  struct description *all = allocate(bytes);
  all[b->world.rank] = own;
  /* The others add zeros to each rank's part. An all-gather would fail under NCCL_ALGO=Tree. */
  CUDA(cuMemcpyHtoDAsync_v2, b->scratch, all, bytes, b->stream);
  NCCL(ncclAllReduce, (void *)b->scratch, (void *)b->scratch, bytes, TYPE_INT8, OPERATOR_SUM, b->world.comm, b->stream);
  CUDA(cuMemcpyDtoHAsync_v2, all, b->scratch, bytes, b->stream);
  CUDA(cuStreamSynchronize, b->stream);
  for (const struct description *d = all; results >= 0 && d < all + b->world.ranks; d++)
    dprintf(results, "rank %.79s %d %d %.31s %.127s\n", d->host, d->pid, d->device, d->bus, d->name);
  free(all);
}

void join(struct bench *b, int results) {
  CUdevice device;
  CUcontext context;
  int gpus = open_driver();
  CUDA(cuDeviceGet, &device, choose_gpu(b->world.rank, gpus));
  /* NCCL's own CUDA runtime takes the context that is current. */
  CUDA(cuDevicePrimaryCtxRetain, &context, device);
  CUDA(cuCtxSetCurrent, context);
  CUDA(cuStreamCreate, &b->stream, STREAM_NON_BLOCKING);
  CUDA(cuEventCreate, &b->start, EVENT_DEFAULT);
  CUDA(cuEventCreate, &b->end, EVENT_DEFAULT);
  CUDA(cuMemAlloc_v2, &b->scratch, (size_t)b->world.ranks * sizeof(struct description));

  open_nccl(b->script.nccl);
  NCCL(ncclCommInitRank, &b->world.comm, b->world.ranks, share_id(b->script.folder, b->world.rank), b->world.rank);
  describe_ranks(b, device, results);
  b->group = b->world;
  if (!b->script.groups) return;
  NCCL(ncclCommSplit, b->world.comm, b->script.groups[b->world.rank], b->world.rank, &b->group.comm, NULL);
  NCCL(ncclCommUserRank, b->group.comm, &b->group.rank);
  NCCL(ncclCommCount, b->group.comm, &b->group.ranks);
}
