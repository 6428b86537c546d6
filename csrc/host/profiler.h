/* Loads a profiler as NCCL does, and sends it events in either ABI version. */
#ifndef NCCLTUNE_HOST_PROFILER_H
#define NCCLTUNE_HOST_PROFILER_H

#include "nccl_profiler.h"

struct profiler {
  int version;
  int mask;
  union {
    const void *symbol;
    const ncclProfiler_v4_t *v4;
    const ncclProfiler_v5_t *v5; /* all but init and startEvent are the same in both */
  };
};

/* A collective, a send or a receive, in NCCL's words. */
struct operation {
  const char *function;
  uint64_t sequence;
  size_t count;
  const char *datatype;
  const char *algorithm;
  const char *protocol;
  int channels;
};

/* Takes the highest ABI version up to `newest`. Returns NULL, or why it failed. */
const char *profiler_open(struct profiler *p, const char *path, int newest);

ncclResult_t profiler_init(struct profiler *p, void **context, uint64_t comm_id, int nodes, int ranks, int rank,
                           ncclDebugLogger_t log);

/* Each returns the event's handle. A parent is an event with no fields, such as a group. */
void *profiler_start_parent(const struct profiler *p, void *context, uint64_t type);
void *profiler_start_operation(const struct profiler *p, void *context, void *group, const struct operation *o);
void *profiler_start_channel(const struct profiler *p, void *context, void *operation, int channel, uint64_t gpu_ns);

/* Like NCCL, these pass over a NULL handle. */
void profiler_stop(const struct profiler *p, void *handle);
void profiler_stop_channel(const struct profiler *p, void *handle, uint64_t gpu_ns);

/* All the events of the launching thread; returns the operation's handle. */
void *profiler_enqueue(const struct profiler *p, void *context, const struct operation *o);

/* All those of the proxy thread: the channels start, and then stop. They are
 * staggered so that no one of them spans the whole duration. */
void profiler_execute(const struct profiler *p, void *context, void *operation, int channels, uint64_t start_ns,
                      uint64_t duration_ns);

#endif
