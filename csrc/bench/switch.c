#define _GNU_SOURCE
#include "switch.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "../baseline.h"
#include "../event_names.h"
#include "../winning_cell.h"
#include "nccl_profiler.h"
#include "nccl_tuner.h"

#define EXPORT __attribute__((visibility("default")))

static void *plugin;
static const char *folder;
static int candidates;
static int chosen = NO_RULES;
static bool watching;
static struct observation seen;
static int *event_mask;
static struct release release;
static float offered[MOST_CELLS]; /* the costs before the plugin answered */

#define PLUGIN(version) ((const ncclTuner_v##version##_t *)dlsym(plugin, "ncclTunerPlugin_v" #version))
static const ncclTuner_v3_t *v3;
static const ncclTuner_v4_t *v4;
static const ncclTuner_v5_t *v5;
static const ncclTuner_v6_t *v6;

static const char *const variables[] = {"NCCL_TUNER_CONFIG_FILE", "NCCL_TUNER_CONFIG_DIGEST", "NCCL_TUNER_STRICT"};
enum { CONFIG, DIGEST, STRICT, NUM_VARIABLES };
static char *given[NUM_VARIABLES];

static const char *arm(const char *path, const char *files, int count) {
  plugin = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!plugin) return dlerror();
  v3 = PLUGIN(3);
  v4 = PLUGIN(4);
  v5 = PLUGIN(5);
  v6 = PLUGIN(6);
  if (!v3 || !v4 || !v5 || !v6) return "the library is not nccltune's plugin";
  folder = files;
  candidates = count;
  /* Each is set now, so that changing it under NCCL's threads does not move the environment. */
  for (int i = 0; i < NUM_VARIABLES; i++) {
    given[i] = strdup(getenv(variables[i]) ? getenv(variables[i]) : "");
    setenv(variables[i], given[i], true);
  }
  return NULL;
}

static void choose(int candidate, bool watch) {
  chosen = candidate;
  watching = watch;
  if (watch) seen = (struct observation){.nodes = seen.nodes, .forced_cell = -1, .ran_cell = -1};
  /* With no timestamps asked for, the mask may change at any time. */
  if (event_mask) __atomic_store_n(event_mask, watch ? ncclProfileColl : 0, __ATOMIC_RELAXED);
}

EXPORT const struct switcher nccltune_switcher = {arm, choose, &seen};

/* The plugin reads these as each of its contexts is made. Strict, a rank that misses a file fails. */
static void name_rules(int candidate) {
  char path[PATH_MAX];
  snprintf(path, sizeof path, "%s/candidate-%d", folder, candidate);
  const char *own[NUM_VARIABLES] = {candidate == NO_RULES ? "/dev/null" : path, "", "1"};
  for (int i = 0; i < NUM_VARIABLES; i++) setenv(variables[i], candidate == GIVEN_RULES ? given[i] : own[i], true);
}

/* The plugin is entered by the version that NCCL chose here. */
static ncclResult_t open_context(void **context, struct init_arguments c) {
  if (c.abi < 5) return (c.abi == 3 ? v3->init : v4->init)(c.ranks, c.nodes, c.log, context);
  return (c.abi == 5 ? v5->init : v6->init)(context, c.comm_id, c.ranks, c.nodes, c.log, c.domains, c.constants);
}

/* A context is an array of the plugin's. A vendor's tuner may edit NCCL's constants, and must do so only once. */
static ncclResult_t open_contexts(void **context, struct init_arguments c) {
  void **contexts = plugin ? calloc((size_t)candidates, sizeof *contexts) : NULL;
  if (!contexts) return ncclInvalidUsage;
  *context = contexts;
  seen.nodes = (int)c.nodes;
  release = find_release(c.log, c.abi < 5);
  ncclResult_t result = ncclSuccess;
  for (int i = candidates - 1; i >= 0 && result == ncclSuccess; i--) {
    struct init_arguments own = c;
    ncclTunerConstants_v5_t copy;
    if (c.constants && i != GIVEN_RULES) own.constants = memcpy(&copy, c.constants, sizeof copy);
    name_rules(i);
    result = open_context(&contexts[i], own);
  }
  return result;
}

static ncclResult_t init_v3(size_t ranks, size_t nodes, ncclDebugLogger_t log, void **context) {
  return open_contexts(context, (struct init_arguments){.abi = 3, .ranks = ranks, .nodes = nodes, .log = log});
}

static ncclResult_t init_v4(size_t ranks, size_t nodes, ncclDebugLogger_t log, void **context) {
  return open_contexts(context, (struct init_arguments){.abi = 4, .ranks = ranks, .nodes = nodes, .log = log});
}

static ncclResult_t init_v5(void **context, uint64_t id, size_t ranks, size_t nodes, ncclDebugLogger_t log,
                            ncclNvlDomainInfo_v5_t *domains, ncclTunerConstants_v5_t *constants) {
  return open_contexts(context, (struct init_arguments){5, id, ranks, nodes, log, domains, constants});
}

static void *current(void *context) { return ((void **)context)[chosen]; }

static ncclResult_t get_chunk_size(void *context, ncclFunc_t collective, size_t bytes, int algorithm, int protocol,
                                   int channels, size_t *chunk_size) {
  return v6->getChunkSize(current(context), collective, bytes, algorithm, protocol, channels, chunk_size);
}

extern ncclTuner_v6_t ncclTunerPlugin_v6;

/* NCCL takes another path for a tuner that has getChunkSize, so this has one only when the plugin does. */
static ncclResult_t init_v6(void **context, uint64_t id, size_t ranks, size_t nodes, ncclDebugLogger_t log,
                            ncclNvlDomainInfo_v5_t *domains, ncclTunerConstants_v5_t *constants) {
  ncclResult_t result = open_contexts(context, (struct init_arguments){6, id, ranks, nodes, log, domains, constants});
  if (result == ncclSuccess && v6->getChunkSize) ncclTunerPlugin_v6.getChunkSize = get_chunk_size;
  return result;
}

static ncclResult_t finalize(void *context) {
  void **contexts = context;
  for (int i = 0; contexts && i < candidates; i++) v6->finalize(contexts[i]);
  free(contexts);
  return ncclSuccess;
}

static bool is_watched(int cells) { return watching && cells <= MOST_CELLS; }

static void note_offers(const float *costs, int cells) {
  memcpy(offered, costs, (size_t)cells * sizeof *costs);
  seen.offered = 0;
  for (int cell = 0; cell < cells && cell < 32; cell++) seen.offered |= (uint32_t)(costs[cell] >= 0) << cell;
}

/* The last call of the tuner is the one that decides. */
static void note_answer(const float *costs, int cells, int channels) {
  int best = winning_cell(&release, offered, costs, cells);
  seen.ran_cell = best;
  seen.forced_cell = best >= 0 && costs[best] == 0 ? best : -1;
  seen.forced_channels = channels;
}

static ncclResult_t get_coll_info(void *context, ncclFunc_t collective, size_t bytes, int pipe_ops, float **costs,
                                  int algorithms, int protocols, int reg_buff, int *channels) {
  int cells = algorithms * protocols;
  if (is_watched(cells)) note_offers((float *)costs, cells);
  ncclResult_t result =
      v4->getCollInfo(current(context), collective, bytes, pipe_ops, costs, algorithms, protocols, reg_buff, channels);
  if (is_watched(cells)) note_answer((float *)costs, cells, *channels);
  return result;
}

static ncclResult_t get_coll_info_v3(void *context, ncclFunc_t collective, size_t bytes, int pipe_ops, float **costs,
                                     int algorithms, int protocols, int *channels) {
  int cells = algorithms * protocols;
  if (is_watched(cells)) note_offers((float *)costs, cells);
  ncclResult_t result =
      v3->getCollInfo(current(context), collective, bytes, pipe_ops, costs, algorithms, protocols, channels);
  if (is_watched(cells)) note_answer((float *)costs, cells, *channels);
  return result;
}

#define NAME "nccltune-bench"
EXPORT const ncclTuner_v3_t ncclTunerPlugin_v3 = {NAME, init_v3, get_coll_info_v3, finalize};
EXPORT const ncclTuner_v4_t ncclTunerPlugin_v4 = {NAME, init_v4, get_coll_info, finalize};
EXPORT const ncclTuner_v5_t ncclTunerPlugin_v5 = {NAME, init_v5, get_coll_info, finalize};
EXPORT ncclTuner_v6_t ncclTunerPlugin_v6 = {NAME, init_v6, get_coll_info, finalize, NULL};

/* From 2.27 NCCL itself tells what it launched, but for a broadcast from 2.29.2. */

static ncclResult_t init_profiler(void **context, int *mask, const char *name, uint64_t id, int nodes, int ranks,
                                  int rank, ncclDebugLogger_t log) {
  (void)name, (void)id, (void)nodes, (void)ranks, (void)rank, (void)log;
  *context = &seen;
  event_mask = mask;
  return ncclSuccess;
}

static ncclResult_t start_event(void *context, void **handle, ncclProfilerEventDescr_v4_t *event) {
  (void)context;
  *handle = NULL;
  if (event->type != ncclProfileColl || !watching) return ncclSuccess;
  int algorithm = find_name(algorithm_names, NCCL_NUM_ALGORITHMS, event->coll.algo);
  int protocol = find_name(protocol_names, NCCL_NUM_PROTOCOLS, event->coll.proto);
  seen.ran_cell = algorithm < 0 || protocol < 0 ? -1 : algorithm * NCCL_NUM_PROTOCOLS + protocol;
  seen.ran_channels = event->coll.nChannels;
  return ncclSuccess;
}

static ncclResult_t ignore(void *unused) {
  (void)unused;
  return ncclSuccess;
}

static ncclResult_t ignore_state(void *handle, ncclProfilerEventState_t state, ncclProfilerEventStateArgs_v4_t *args) {
  (void)handle, (void)state, (void)args;
  return ncclSuccess;
}

EXPORT const ncclProfiler_v4_t ncclProfiler_v4 = {NAME, init_profiler, start_event, ignore, ignore_state, ignore};
