#include "profiler.h"

#include <dlfcn.h>
#include <string.h>

#define MAX_CHANNELS 64

const char *profiler_open(struct profiler *p, const char *path, int newest) {
  *p = (struct profiler){0};
  void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  if (!library) return dlerror();
  if (newest >= 5 && (p->symbol = dlsym(library, "ncclProfiler_v5")))
    p->version = 5;
  else if (newest >= 4 && (p->symbol = dlsym(library, "ncclProfiler_v4")))
    p->version = 4;
  else
    dlclose(library);
  return p->symbol ? NULL : "the library exports no ncclProfiler_v4 or _v5";
}

ncclResult_t profiler_init(struct profiler *p, void **context, uint64_t comm_id, int nodes, int ranks, int rank,
                           ncclDebugLogger_t log) {
  if (p->version == 4) return p->v4->init(context, &p->mask, NULL, comm_id, nodes, ranks, rank, log);
  return p->v5->init(context, comm_id, &p->mask, NULL, nodes, ranks, rank, log);
}

/* The handle starts as rubbish, which the plugin must overwrite. */
static void *start(const struct profiler *p, void *context, ncclProfilerEventDescr_v5_t *event) {
  void *handle = &handle;
  if (p->version == 5) {
    p->v5->startEvent(context, &handle, event);
    return handle;
  }
  if (event->type > UINT8_MAX) return NULL;
  /* A v4 descriptor is the start of a v5 one, with rubbish after its type. */
  ncclProfilerEventDescr_v4_t old;
  memcpy(&old, event, sizeof old);
  memset(&old, 0xa5, sizeof event->type);
  old.type = (uint8_t)event->type;
  p->v4->startEvent(context, &handle, &old);
  return handle;
}

void *profiler_start_parent(const struct profiler *p, void *context, uint64_t type) {
  return start(p, context, &(ncclProfilerEventDescr_v5_t){.type = type});
}

void *profiler_start_operation(const struct profiler *p, void *context, void *group, const struct operation *o) {
  ncclProfilerEventDescr_v5_t e = {.parentObj = p->version == 4 ? group : NULL};
  if (strcmp(o->function, "Send") == 0 || strcmp(o->function, "Recv") == 0) {
    e.type = ncclProfileP2p;
    e.p2p.func = o->function, e.p2p.count = o->count, e.p2p.datatype = o->datatype;
    e.p2p.nChannels = (uint8_t)o->channels, e.p2p.parentGroup = group;
  } else {
    e.type = ncclProfileColl;
    e.coll.func = o->function, e.coll.count = o->count, e.coll.datatype = o->datatype;
    e.coll.nChannels = (uint8_t)o->channels, e.coll.parentGroup = group;
    e.coll.seqNumber = o->sequence, e.coll.algo = o->algorithm, e.coll.proto = o->protocol;
  }
  return start(p, context, &e);
}

void *profiler_start_channel(const struct profiler *p, void *context, void *operation, int channel, uint64_t gpu_ns) {
  ncclProfilerEventDescr_v5_t e = {ncclProfileKernelCh, operation, .kernelCh = {(uint8_t)channel, gpu_ns}};
  return start(p, context, &e);
}

void profiler_stop(const struct profiler *p, void *handle) {
  if (handle) p->v5->stopEvent(handle);
}

void profiler_stop_channel(const struct profiler *p, void *handle, uint64_t gpu_ns) {
  ncclProfilerEventStateArgs_v5_t args = {.kernelCh = {gpu_ns}};
  if (handle) p->v5->recordEventState(handle, ncclProfilerKernelChStop, &args);
  profiler_stop(p, handle);
}

void *profiler_enqueue(const struct profiler *p, void *context, const struct operation *o) {
  void *group_api = profiler_start_parent(p, context, ncclProfileGroupApi);
  profiler_stop(p, profiler_start_parent(p, context, ncclProfileCollApi));
  void *group = profiler_start_parent(p, context, ncclProfileGroup);
  void *operation = profiler_start_operation(p, context, group, o);
  profiler_stop(p, operation);
  profiler_stop(p, group);
  profiler_stop(p, group_api);
  return operation;
}

void profiler_execute(const struct profiler *p, void *context, void *operation, int channels, uint64_t start_ns,
                      uint64_t duration_ns) {
  void *handles[MAX_CHANNELS];
  if (channels > MAX_CHANNELS) channels = MAX_CHANNELS;
  uint64_t lag = duration_ns / (4 * MAX_CHANNELS);
  for (int i = 0; i < channels; i++)
    handles[i] = profiler_start_channel(p, context, operation, MAX_CHANNELS - channels + i, start_ns + i * lag);
  for (int i = 0; i < channels; i++)
    profiler_stop_channel(p, handles[i], start_ns + duration_ns - (channels - 1 - i) * lag);
}
