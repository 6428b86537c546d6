/* The profiler's entry points: NCCL's events in, operations in flight out.
 * Every one succeeds, and none but init and finalize can wait, because channel
 * events come from the thread that also drives the network. */
#include <string.h>

#include "flight.h"
#include "log.h"
#include "nccl_profiler.h"
#include "recorder.h"
#include "variable.h"

/* A NULL context is a communicator that is not recorded. */
struct context {
  struct source *source;
  flight_id transfers; /* the latest sends and receives; atomic */
};

/* A handle is a number: a flight, and the kind of event in its low bits. */
enum kind { OPERATION = 1, CHANNEL, GROUP };

static void *handle_of(flight_id id, enum kind kind) { return id ? (void *)(uintptr_t)(id << 2 | kind) : NULL; }
static flight_id flight_of(void *handle) { return (uintptr_t)handle >> 2; }
static enum kind kind_of(void *handle) { return (uintptr_t)handle & 3; }

static ncclResult_t init_v5(void **context, uint64_t comm_id, int *mask, const char *comm_name, int nodes, int ranks,
                            int rank, ncclDebugLogger_t log) {
  (void)comm_name;
  *context = NULL;
  if (!is_set("NCCL_TUNER_LOG_DIR")) {
    static bool warned;
    if (!__atomic_exchange_n(&warned, true, __ATOMIC_RELAXED))
      log_line(log, NCCL_LOG_WARN,
               "NCCL_PROFILER_PLUGIN names this library, but no timings are recorded: set NCCL_TUNER_LOG_DIR");
    return ncclSuccess;
  }
  struct context *c = flights_prepare() ? calloc(1, sizeof *c) : NULL;
  if (!c) {
    log_line(log, NCCL_LOG_WARN, "out of memory: this communicator is not timed");
    return ncclSuccess;
  }
  struct communicator comm = {.id = comm_id, .has_id = true, .rank = rank, .nodes = nodes, .ranks = ranks};
  if (!(c->source = recorder_open(PROFILER, comm, log))) {
    free(c);
    return ncclSuccess;
  }
  __atomic_or_fetch(mask, ncclProfileColl | ncclProfileP2p | ncclProfileKernelCh, __ATOMIC_RELAXED);
  *context = c;
  return ncclSuccess;
}

static ncclResult_t init_v4(void **context, int *mask, const char *comm_name, uint64_t comm_id, int nodes, int ranks,
                            int rank, ncclDebugLogger_t log) {
  return init_v5(context, comm_id, mask, comm_name, nodes, ranks, rank, log);
}

static ncclResult_t finalize(void *context) {
  struct context *c = context;
  if (c) {
    flights_land(c->source);
    recorder_close(c->source);
    free(c);
  }
  return ncclSuccess;
}

static const char *const functions[NUM_COLLECTIVES] = {"Broadcast", "Reduce",   "AllGather", "ReduceScatter",
                                                       "AllReduce", "SendRecv", "Send",      "Recv",
                                                       "AlltoAll",  "Scatter",  "Gather"};
static const char *const algorithms[NCCL_NUM_ALGORITHMS] = {
    "TREE", "RING", "COLLNET_DIRECT", "COLLNET_CHAIN", "NVLS", "NVLS_TREE", "PAT"};
static const char *const protocols[NCCL_NUM_PROTOCOLS] = {"LL", "LL128", "SIMPLE"};

static int8_t find(const char *const *names, int8_t count, const char *name) {
  for (int8_t i = 0; name && i < count; i++)
    if (names[i][0] == name[0] && strcmp(names[i], name) == 0) return i;
  return UNKNOWN;
}

static int8_t find_datatype(const char *name) {
  for (int8_t i = 0; name && i < NUM_DATATYPES; i++)
    if (strcmp(datatypes[i].event, name) == 0) return i;
  return UNKNOWN;
}

/* Its bytes are as a tuner counts them. */
static struct record describe(const struct context *c, const char *function, size_t count, const char *datatype,
                              uint8_t channels) {
  struct record r = {c->source, clock_ns(CLOCK_REALTIME), count, find(functions, NUM_COLLECTIVES, function),
                     .timing = {0, 0, channels, UNKNOWN, UNKNOWN, find_datatype(datatype)}};
  if (r.timing.datatype != UNKNOWN) r.bytes *= (uint64_t)datatypes[r.timing.datatype].bytes;
  if (r.collective == ncclFuncAllGather || r.collective == ncclFuncReduceScatter) r.bytes *= c->source->comm.ranks;
  return r;
}

/* NCCL names no channel count for CollNet, or for NVLS across nodes. */
static flight_id start_collective(struct record r, uint64_t sequence, const char *algorithm, const char *protocol) {
  r.timing.sequence = sequence;
  r.timing.algorithm = find(algorithms, NCCL_NUM_ALGORITHMS, algorithm);
  r.timing.protocol = find(protocols, NCCL_NUM_PROTOCOLS, protocol);
  return r.collective == UNKNOWN ? 0 : flight_start(&r, r.timing.channels == 0);
}

/* The sends and receives of one launch run at once, so they are one operation:
 * timed apart, an all-to-all would count once for every peer. A channel that
 * gets none of their bytes sends no events. */
static flight_id start_transfer(struct context *c, struct record r) {
  if (r.collective != SEND && r.collective != RECV) return 0;
  flight_id id = __atomic_load_n(&c->transfers, __ATOMIC_RELAXED);
  if (id && flight_join(id, &r)) return id;
  id = flight_start(&r, true);
  __atomic_store_n(&c->transfers, id, __ATOMIC_RELAXED);
  return id;
}

static flight_id start_channel(void *parent, uint64_t gpu_ns) {
  return kind_of(parent) == OPERATION && flight_channel_start(flight_of(parent), gpu_ns) ? flight_of(parent) : 0;
}

/* The versions' descriptors have these fields under the same names. A group
 * needs a handle, or NCCL does not number the replays of a CUDA graph. */
#define DEFINE_START_EVENT(name, descriptor)                                                                   \
  static ncclResult_t name(void *context, void **handle, descriptor *e) {                                      \
    switch (context ? e->type : 0) {                                                                           \
      case ncclProfileGroup:                                                                                   \
        *handle = handle_of(1, GROUP);                                                                         \
        break;                                                                                                 \
      case ncclProfileColl: {                                                                                  \
        struct record r = describe(context, e->coll.func, e->coll.count, e->coll.datatype, e->coll.nChannels); \
        *handle = handle_of(start_collective(r, e->coll.seqNumber, e->coll.algo, e->coll.proto), OPERATION);   \
        break;                                                                                                 \
      }                                                                                                        \
      case ncclProfileP2p: {                                                                                   \
        struct record r = describe(context, e->p2p.func, e->p2p.count, e->p2p.datatype, e->p2p.nChannels);     \
        *handle = handle_of(start_transfer(context, r), OPERATION);                                            \
        break;                                                                                                 \
      }                                                                                                        \
      case ncclProfileKernelCh:                                                                                \
        *handle = handle_of(start_channel(e->parentObj, e->kernelCh.pTimer), CHANNEL);                         \
        break;                                                                                                 \
      default:                                                                                                 \
        *handle = NULL;                                                                                        \
    }                                                                                                          \
    return ncclSuccess;                                                                                        \
  }

DEFINE_START_EVENT(start_event_v4, ncclProfilerEventDescr_v4_t)
DEFINE_START_EVENT(start_event_v5, ncclProfilerEventDescr_v5_t)

/* For an operation this means enqueued, not finished. */
static ncclResult_t stop_event(void *handle) {
  if (kind_of(handle) == OPERATION) flight_enqueued(flight_of(handle));
  if (kind_of(handle) == CHANNEL) flight_channel_stop(flight_of(handle));
  return ncclSuccess;
}

static ncclResult_t record_state(void *handle, ncclProfilerEventState_t state, ncclProfilerEventStateArgs_v5_t *args) {
  if (kind_of(handle) == CHANNEL && state == ncclProfilerKernelChStop && args)
    flight_channel_end(flight_of(handle), args->kernelCh.pTimer);
  return ncclSuccess;
}

const ncclProfiler_v4_t ncclProfiler_v4 = {"nccltune", init_v4, start_event_v4, stop_event, record_state, finalize};
const ncclProfiler_v5_t ncclProfiler_v5 = {"nccltune", init_v5, start_event_v5, stop_event, record_state, finalize};
