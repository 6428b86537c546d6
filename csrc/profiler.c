/* The profiler's entry points: NCCL's events in, operations in flight out.
 * Every one succeeds. None can wait but init, finalize and the start of a capture,
 * because channel events come from the thread that also drives the network. */
#include <string.h>

#include "audit.h"
#include "capture.h"
#include "event_names.h"
#include "flight.h"
#include "log.h"
#include "nccl_profiler.h"
#include "recorder.h"
#include "release.h"
#include "variable.h"

/* A NULL context is a communicator that is not recorded. */
struct context {
  struct source *source;
  bool miscounts; /* see struct release */
  struct captures captures;
  uint32_t launches;   /* atomic */
  flight_id transfers; /* the latest sends and receives; atomic */
};

/* A handle is a number: a flight, or for a group an address, and the kind of event in its low bits. */
enum kind { OPERATION = 1, CHANNEL, GROUP, PLAIN_CALL };

static void *handle_of(flight_id id, enum kind kind) { return id ? (void *)(uintptr_t)(id << 3 | kind) : NULL; }
static flight_id flight_of(void *handle) { return (uintptr_t)handle >> 3; }
static enum kind kind_of(void *handle) { return (uintptr_t)handle & 7; }

/* As NCCL reads the variable. */
static bool allgatherv_is_off(void) {
  const char *value = variable("NCCL_ALLGATHERV_ENABLE");
  char *end;
  return strtoll(value, &end, 0) == 0 && end != value;
}

/* The mask is the whole process's, and NCCL reads it before it shows an operation, so by the time that a
 * broadcast is seen it is too late to stop asking for timestamps. The first communicator decides for all. */
static bool timestamps_are_safe(struct release release, ncclDebugLogger_t log) {
  static enum { UNDECIDED, SAFE, UNSAFE } decision;
  typeof(decision) known = UNDECIDED;
  typeof(decision) now = release.loses_broadcasts && !allgatherv_is_off() ? UNSAFE : SAFE;
  if (!__atomic_compare_exchange_n(&decision, &known, now, false, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    return known == SAFE;
  if (now == UNSAFE)
    log_line(log, NCCL_LOG_WARN,
             "operations are recorded without GPU times, since timing a job with broadcasts can hang or crash this "
             "NCCL: set NCCL_ALLGATHERV_ENABLE=0 on every rank, as `nccltune run --record` does");
  return now == SAFE;
}

static ncclResult_t open_context(void **context, struct communicator comm, int *mask, ncclDebugLogger_t log,
                                 bool sees_captures) {
  *context = NULL;
  if (!is_set("NCCL_TUNER_LOG_DIR")) {
    static bool warned;
    log_once(&warned, log,
             "NCCL_PROFILER_PLUGIN names this library, but no timings are recorded: set NCCL_TUNER_LOG_DIR");
    return ncclSuccess;
  }
  struct context *c = flights_prepare() ? calloc(1, sizeof *c) : NULL;
  if (!c) {
    log_line(log, NCCL_LOG_WARN, "out of memory: this communicator is not timed");
    return ncclSuccess;
  }
  c->source = recorder_open(PROFILER, comm, log);
  if (!c->source) {
    free(c);
    return ncclSuccess;
  }
  struct release release = find_release(log, !sees_captures);
  bool timed = timestamps_are_safe(release, log);
  c->miscounts = timed && release.miscounts_works;
  *c->source->audit = (struct audit){
      .checks_order = release.is_nccl, .no_timestamps = !timed, .may_replay = c->miscounts && !sees_captures};
  int events = ncclProfileColl | ncclProfileP2p;
  if (timed) events |= ncclProfileKernelCh;
  if (c->miscounts && sees_captures) events |= ncclProfileKernelLaunch;
  __atomic_or_fetch(mask, events, __ATOMIC_RELAXED);
  *context = c;
  return ncclSuccess;
}

static ncclResult_t init_v5(void **context, uint64_t comm_id, int *mask, const char *comm_name, int nodes, int ranks,
                            int rank, ncclDebugLogger_t log) {
  (void)comm_name;
  struct communicator comm = {.id = comm_id, .has_id = true, .rank = rank, .nodes = nodes, .ranks = ranks};
  return open_context(context, comm, mask, log, true);
}

static ncclResult_t init_v4(void **context, int *mask, const char *comm_name, uint64_t comm_id, int nodes, int ranks,
                            int rank, ncclDebugLogger_t log) {
  (void)comm_name;
  struct communicator comm = {.id = comm_id, .has_id = true, .rank = rank, .nodes = nodes, .ranks = ranks};
  return open_context(context, comm, mask, log, false);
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

static int8_t find_datatype(const char *name) {
  for (int8_t i = 0; name && i < NUM_DATATYPES; i++)
    if (strcmp(datatypes[i].event, name) == 0) return i;
  return UNKNOWN;
}

/* Its bytes are as a tuner counts them. */
static struct record describe(const struct context *c, const char *function, size_t count, const char *datatype,
                              uint8_t channels) {
  struct record r = {
      .source = c->source,
      .time_ns = clock_ns(CLOCK_REALTIME),
      .bytes = count,
      .collective = find_name(functions, NUM_COLLECTIVES, function),
      .launch = __atomic_load_n(&c->launches, __ATOMIC_RELAXED),
      .timing = {.start_ns = NEVER, .channels = channels, .algorithm = UNKNOWN, .protocol = UNKNOWN},
  };
  r.timing.datatype = find_datatype(datatype);
  if (r.timing.datatype != UNKNOWN) r.bytes *= (uint64_t)datatypes[r.timing.datatype].bytes;
  if (r.collective == ncclFuncAllGather || r.collective == ncclFuncReduceScatter) r.bytes *= c->source->comm.ranks;
  return r;
}

static enum ending ending_of(const struct record *r, bool open_ended) {
  if (r->source->audit->no_timestamps) return NO_CHANNELS;
  return open_ended ? OPEN_ENDED : ALL_CHANNELS;
}

/* NCCL names no channel count for CollNet, or for NVLS across nodes. */
static flight_id start_collective(struct record r, uint64_t sequence, const char *algorithm, const char *protocol) {
  r.timing.sequence = sequence;
  r.timing.algorithm = find_name(algorithm_names, NCCL_NUM_ALGORITHMS, algorithm);
  r.timing.protocol = find_name(protocol_names, NCCL_NUM_PROTOCOLS, protocol);
  return r.collective == UNKNOWN ? 0 : flight_start(&r, ending_of(&r, r.timing.channels == 0));
}

/* NCCL cuts a transfer into equal parts of whole pages, one for each channel. */
static bool leaves_channel_empty(const struct record *r) {
  const uint64_t page = 4096;
  uint64_t parts = r->timing.channels;
  if (parts < 2) return false;
  uint64_t part_bytes = ((r->bytes + parts - 1) / parts + page - 1) / page * page;
  return (parts - 1) * part_bytes >= r->bytes;
}

/* The kernel counts every work, and the host only those that give its proxy something to do. */
static void watch_for_miscount(const struct context *c, const struct record *r, int peer) {
  if (peer == c->source->comm.rank)
    audit_miscount(c->source->audit, r->launch, AFTER_ALL_TO_ALL);
  else if (leaves_channel_empty(r))
    audit_miscount(c->source->audit, r->launch, AFTER_EMPTY_PART);
}

/* The sends and receives of one launch run at once, so they are one operation:
 * timed apart, an all-to-all would count once for every peer. A channel that
 * gets none of their bytes sends no events. */
static flight_id start_transfer(struct context *c, struct record r, int peer) {
  if (r.collective != SEND && r.collective != RECV) return 0;
  if (c->miscounts) watch_for_miscount(c, &r, peer);
  flight_id id = __atomic_load_n(&c->transfers, __ATOMIC_RELAXED);
  if (id && flight_join(id, &r)) return id;
  id = flight_start(&r, ending_of(&r, true));
  __atomic_store_n(&c->transfers, id, __ATOMIC_RELAXED);
  return id;
}

static flight_id start_channel(void *parent, uint64_t gpu_ns) {
  return kind_of(parent) == OPERATION && flight_channel_start(flight_of(parent), gpu_ns) ? flight_of(parent) : 0;
}

/* A group is one kernel. It needs a handle, or NCCL does not number the replays of a CUDA graph. */
static void *start_group(struct context *c) {
  __atomic_add_fetch(&c->launches, 1, __ATOMIC_RELAXED);
  return handle_of((uintptr_t)&c->captures, GROUP);
}

/* The versions' descriptors have these fields under the same names. */
#define DEFINE_START_EVENT(name, descriptor)                                                                   \
  static ncclResult_t name(void *context, void **handle, descriptor *e) {                                      \
    switch (context ? e->type : 0) {                                                                           \
      case ncclProfileGroup:                                                                                   \
        *handle = start_group(context);                                                                        \
        break;                                                                                                 \
      case ncclProfileColl: {                                                                                  \
        struct record r = describe(context, e->coll.func, e->coll.count, e->coll.datatype, e->coll.nChannels); \
        *handle = handle_of(start_collective(r, e->coll.seqNumber, e->coll.algo, e->coll.proto), OPERATION);   \
        break;                                                                                                 \
      }                                                                                                        \
      case ncclProfileP2p: {                                                                                   \
        struct record r = describe(context, e->p2p.func, e->p2p.count, e->p2p.datatype, e->p2p.nChannels);     \
        *handle = handle_of(start_transfer(context, r, e->p2p.peer), OPERATION);                               \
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
DEFINE_START_EVENT(start_common_event, ncclProfilerEventDescr_v5_t)

static void *start_call(struct context *c, bool captured) {
  capture_note_call(&c->captures, captured);
  if (!captured) return handle_of(1, PLAIN_CALL);
  __atomic_store_n(&c->source->audit->may_replay, true, __ATOMIC_RELAXED);
  return NULL;
}

/* From NCCL 2.28 the user's calls are shown too, and whether a graph captures them. */
static ncclResult_t start_event_v5(void *context, void **handle, ncclProfilerEventDescr_v5_t *e) {
  struct context *c = context;
  if (!c || !c->miscounts) return start_common_event(context, handle, e);
  if (e->type == ncclProfileCollApi || e->type == ncclProfileP2pApi) {
    *handle = start_call(c, e->type == ncclProfileCollApi ? e->collApi.graphCaptured : e->p2pApi.graphCaptured);
    return ncclSuccess;
  }
  if (e->type == ncclProfileKernelLaunch) capture_note_kernel(&c->captures);
  /* A call that is counted twice leaves the timestamps in order, and shifts those of the replays before it too. */
  bool is_operation = e->type == ncclProfileColl || e->type == ncclProfileP2p;
  if (is_operation && kind_of(e->parentObj) == PLAIN_CALL && !capture_note_posting(&c->captures))
    audit_miscount(c->source->audit, 0, AFTER_REPLAY);
  return start_common_event(context, handle, e);
}

/* For an operation this means enqueued, not finished. */
static ncclResult_t stop_event(void *handle) {
  if (kind_of(handle) == OPERATION) flight_enqueued(flight_of(handle));
  if (kind_of(handle) == GROUP) capture_note_group_end((struct captures *)(uintptr_t)flight_of(handle));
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
