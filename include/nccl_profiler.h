/* NCCL's profiler interface. A plugin exports a struct named ncclProfiler_vN.
 * v4 is the first with GPU timestamps, and later releases adapt v5. */
#ifndef NCCLTUNE_NCCL_PROFILER_H
#define NCCLTUNE_NCCL_PROFILER_H

#include <stdbool.h>

#include "nccl_common.h"

/* Types of event, which are also the bits of the mask. NCCL has more. */
enum {
  ncclProfileGroup = 0x1,
  ncclProfileColl = 0x2,
  ncclProfileP2p = 0x4,
  ncclProfileKernelCh = 0x40,
  ncclProfileGroupApi = 0x100,
  ncclProfileCollApi = 0x200,
  ncclProfileP2pApi = 0x400,
  ncclProfileKernelLaunch = 0x800,
};

typedef enum {
  ncclProfilerKernelChStop = 22,
} ncclProfilerEventState_t;

/* Both versions have the same. */
typedef union {
  struct {
    size_t transSize;
  } proxyStep;
  struct {
    int appendedProxyOps;
  } proxyCtrl;
  struct {
    void *data;
  } netPlugin;
  struct {
    uint64_t pTimer; /* the GPU's clock in nanoseconds, at the end */
  } kernelCh;
} ncclProfilerEventStateArgs_v4_t, ncclProfilerEventStateArgs_v5_t;

/* For all-gather and reduce-scatter, count is one rank's share. */
#define COLL_EVENT_FIELDS \
  uint64_t seqNumber;     \
  const char *func;       \
  const void *sendBuff;   \
  void *recvBuff;         \
  size_t count;           \
  int root;               \
  const char *datatype;   \
  uint8_t nChannels;      \
  uint8_t nWarps;         \
  const char *algo;       \
  const char *proto

#define P2P_EVENT_FIELDS \
  const char *func;      \
  void *buff;            \
  const char *datatype;  \
  size_t count;          \
  int peer;              \
  uint8_t nChannels

struct kernel_channel_event {
  uint8_t channelId;
  uint64_t pTimer; /* the GPU's clock in nanoseconds, at the start */
};

/* A descriptor lives on NCCL's stack. These unions leave out the events that
 * are not asked for, none of which is larger than coll. */
typedef struct {
  uint8_t type; /* the padding after it is not cleared */
  void *parentObj;
  int rank;
  union {
    struct {
      COLL_EVENT_FIELDS;
    } coll;
    struct {
      P2P_EVENT_FIELDS;
    } p2p;
    struct kernel_channel_event kernelCh;
  };
} ncclProfilerEventDescr_v4_t;

typedef struct {
  uint64_t type;
  void *parentObj;
  int rank;
  union {
    struct {
      const char *func;
      size_t count;
      const char *datatype;
      int root;
      void *stream;
      bool graphCaptured;
    } collApi;
    struct {
      const char *func;
      size_t count;
      const char *datatype;
      void *stream;
      bool graphCaptured;
    } p2pApi;
    struct {
      COLL_EVENT_FIELDS;
      void *parentGroup;
    } coll;
    struct {
      P2P_EVENT_FIELDS;
      void *parentGroup;
    } p2p;
    struct kernel_channel_event kernelCh;
  };
} ncclProfilerEventDescr_v5_t;

/* NCCL 2.27. The mask is one int for the whole process. */
typedef struct {
  const char *name;
  ncclResult_t (*init)(void **context, int *mask, const char *comm_name, uint64_t comm_id, int nodes, int ranks,
                       int rank, ncclDebugLogger_t log);
  ncclResult_t (*startEvent)(void *context, void **handle, ncclProfilerEventDescr_v4_t *event);
  ncclResult_t (*stopEvent)(void *handle);
  ncclResult_t (*recordEventState)(void *handle, ncclProfilerEventState_t state, ncclProfilerEventStateArgs_v4_t *args);
  ncclResult_t (*finalize)(void *context);
} ncclProfiler_v4_t;

/* NCCL 2.28. */
typedef struct {
  const char *name;
  ncclResult_t (*init)(void **context, uint64_t comm_id, int *mask, const char *comm_name, int nodes, int ranks,
                       int rank, ncclDebugLogger_t log);
  ncclResult_t (*startEvent)(void *context, void **handle, ncclProfilerEventDescr_v5_t *event);
  ncclResult_t (*stopEvent)(void *handle);
  ncclResult_t (*recordEventState)(void *handle, ncclProfilerEventState_t state, ncclProfilerEventStateArgs_v5_t *args);
  ncclResult_t (*finalize)(void *context);
} ncclProfiler_v5_t;

#endif
