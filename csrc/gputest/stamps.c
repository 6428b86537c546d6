/* A profiler that withholds nothing: it prints each timestamp that NCCL gives rank 0, for kernel_test.py.
 *
 *   version NUMBER
 *   start|end ELEMENTS CHANNEL NANOSECONDS */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "nccl_profiler.h"

/* A handle is an operation's count; that of a channel also has the channel's number plus one. */
#define CHANNEL_BITS 8

static ncclResult_t init(void **context, int *mask, const char *name, uint64_t id, int nodes, int ranks, int rank,
                         ncclDebugLogger_t log) {
  (void)name, (void)id, (void)nodes, (void)ranks, (void)log;
  *mask = ncclProfileColl | ncclProfileP2p | ncclProfileKernelCh;
  *context = (void *)(uintptr_t)(rank + 1);
  int version = 0;
  ncclResult_t (*get_version)(int *) = dlsym(RTLD_DEFAULT, "ncclGetVersion");
  if (get_version) get_version(&version);
  dprintf(STDOUT_FILENO, "version %d\n", version);
  return ncclSuccess;
}

static void print(const char *edge, uintptr_t handle, uint64_t ns) {
  unsigned channel = handle % (1 << CHANNEL_BITS) - 1;
  dprintf(STDOUT_FILENO, "%s %" PRIuPTR " %u %" PRIu64 "\n", edge, handle >> CHANNEL_BITS, channel, ns);
}

static ncclResult_t start_event(void *context, void **handle, ncclProfilerEventDescr_v4_t *e) {
  uintptr_t number = 0;
  if (e->type == ncclProfileGroup) number = 1 << CHANNEL_BITS;
  if (e->type == ncclProfileColl) number = e->coll.count << CHANNEL_BITS;
  if (e->type == ncclProfileKernelCh && e->parentObj && (uintptr_t)context == 1) {
    number = (uintptr_t)e->parentObj + e->kernelCh.channelId + 1;
    print("start", number, e->kernelCh.pTimer);
  }
  *handle = (void *)number;
  return ncclSuccess;
}

static ncclResult_t record_state(void *handle, ncclProfilerEventState_t state, ncclProfilerEventStateArgs_v4_t *args) {
  if (handle && state == ncclProfilerKernelChStop) print("end", (uintptr_t)handle, args->kernelCh.pTimer);
  return ncclSuccess;
}

static ncclResult_t succeed(void *unused) {
  (void)unused;
  return ncclSuccess;
}

const ncclProfiler_v4_t ncclProfiler_v4 = {"stamps", init, start_event, succeed, record_state, succeed};
