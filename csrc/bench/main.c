/* The built-in benchmark. `nccltune bench`, `tune` and `diagnose` start it, once for each rank or once for all.
 *
 *   nccltune-bench FOLDER              runs the script there, and appends to "results" after every step
 *   nccltune-bench FOLDER --in-rounds  runs groups of its ranks, as the files there come to say
 *   nccltune-bench --gpus              prints how many GPUs this node has */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

#define GIB ((size_t)1 << 30)

/* NCCL then finds the library by its name, since it is loaded: 2.27.3 would not take a path. */
static const struct switcher *load_switcher(const struct script *s) {
  void *library = dlopen(s->switcher, RTLD_NOW | RTLD_NODELETE);
  const struct switcher *switcher = library ? dlsym(library, "nccltune_switcher") : NULL;
  const char *problem = switcher ? switcher->arm(s->plugin, s->folder, s->candidate_count) : dlerror();
  if (problem) fail("%s", problem);
  setenv("NCCL_TUNER_PLUGIN", SWITCH_LIBRARY, true);
  setenv("NCCL_PROFILER_PLUGIN", SWITCH_LIBRARY, true);
  return switcher;
}

/* NCCL allocates as it connects each algorithm, so a part of the memory is left to it. */
static void make_buffers(struct bench *b) {
  size_t available, total;
  CUDA(cuMemGetInfo_v2, &available, &total);
  size_t reserve = GIB + (total / 16 < 4 * GIB ? total / 16 : 4 * GIB);
  double most_bytes = available > reserve ? (double)((available - reserve) / 2) : 0;
  combine(b, &most_bytes, 1, OPERATOR_MIN);
  for (const struct step *s = b->script.steps; s < b->script.steps + b->script.step_count; s++)
    if ((double)s->bytes <= most_bytes && s->bytes > b->capacity) b->capacity = s->bytes;
  size_t bytes = b->capacity / PAGE_BYTES * PAGE_BYTES + PAGE_BYTES;
  CUDA(cuMemAlloc_v2, &b->input, bytes);
  CUDA(cuMemAlloc_v2, &b->output, bytes);
  CUDA(cuMemsetD8Async, b->input, 0, bytes, b->stream);
  CUDA(cuMemsetD8Async, b->output, 0, bytes, b->stream);
}

static int create_results(const char *folder) {
  const char *path = path_in(folder, "results");
  int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
  if (file < 0) fail("%s: %m: there must be one rank 0, and it must be able to write there", path);
  return file;
}

static void announce_ready(const struct bench *b, int results) {
  int version;
  NCCL(ncclGetVersion, &version);
  int nodes = b->switcher ? b->switcher->seen->nodes : 0;
  if (b->switcher && nodes == 0) fail("NCCL loaded no tuner: it takes two ranks or more, and NCCL 2.22 or later");
  if (results >= 0) dprintf(results, "ready %d %d %d\n", version, nodes, b->group.ranks);
}

void run_rank(const struct script *script, int rank) {
  struct bench b = {.script = *script};
  b.world.rank = rank;
  b.world.ranks = b.script.ranks;
  start_watchdog(b.script.folder);
  set_watchdog(b.script.start_seconds);
  int results = b.world.rank == 0 ? create_results(b.script.folder) : -1;
  if (b.script.plugin) b.switcher = load_switcher(&b.script);
  join(&b, results);
  make_buffers(&b);
  announce_ready(&b, results);

  for (int i = 0; i < b.script.step_count; i++) measure(&b, &b.script.steps[i], results);

  set_watchdog(b.script.step_seconds);
  if (b.group.comm != b.world.comm) NCCL(ncclCommDestroy, b.group.comm);
  NCCL(ncclCommDestroy, b.world.comm);
}

int main(int argc, char **argv) {
  bool in_rounds = argc == 3 && strcmp(argv[2], "--in-rounds") == 0;
  if (argc != 2 && !in_rounds) fail("usage: nccltune-bench FOLDER, as `nccltune bench` gives it");
  if (strcmp(argv[1], "--gpus") == 0) return printf("gpus %d\n", open_driver()) < 0;

  struct script script = read_script(argv[1]);
  if (!in_rounds) require_all_ranks(&script); /* rounds go on without those that are absent */
  int rank = become_rank(&script);
  if (in_rounds)
    run_rounds(script.folder, rank);
  else
    run_rank(&script, rank);
  return 0;
}
