/* What the benchmark calls of CUDA's driver and of NCCL. Both are opened at run time, so building
 * needs neither. With REAL_HEADERS their own headers give the types, and each declaration is checked. */
#ifndef NCCLTUNE_BENCH_API_H
#define NCCLTUNE_BENCH_API_H

#include <stddef.h>

#include "../fail.h"

#ifdef REAL_HEADERS
#include <cuda.h>
#include <nccl.h>
#else
#include "nccl_common.h"
typedef int CUresult, CUdevice, CUstreamCaptureMode, ncclDataType_t, ncclRedOp_t;
typedef unsigned long long CUdeviceptr;
typedef void *CUcontext, *CUstream, *CUevent, *CUgraph, *CUgraphExec, *ncclComm_t;
typedef void ncclConfig_t;
typedef struct {
  char internal[128];
} ncclUniqueId;
#endif

#define EACH_CONSTANT(F)                                          \
  F(STREAM_NON_BLOCKING, CU_STREAM_NON_BLOCKING, 1)               \
  F(EVENT_DEFAULT, CU_EVENT_DEFAULT, 0)                           \
  F(CAPTURE_THREAD_LOCAL, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL, 1) \
  F(TYPE_INT8, ncclInt8, 0)                                       \
  F(TYPE_FLOAT64, ncclFloat64, 8)                                 \
  F(OPERATOR_SUM, ncclSum, 0)                                     \
  F(OPERATOR_MIN, ncclMin, 3)

/* A name with _v2 is the symbol that cuda.h makes of the plain one. */
#define EACH_DRIVER_FUNCTION(F)                                              \
  F(cuInit, unsigned)                                                        \
  F(cuGetErrorString, CUresult, const char **)                               \
  F(cuDeviceGetCount, int *)                                                 \
  F(cuDeviceGet, CUdevice *, int)                                            \
  F(cuDeviceGetName, char *, int, CUdevice)                                  \
  F(cuDeviceGetPCIBusId, char *, int, CUdevice)                              \
  F(cuDevicePrimaryCtxRetain, CUcontext *, CUdevice)                         \
  F(cuCtxSetCurrent, CUcontext)                                              \
  F(cuMemGetInfo_v2, size_t *, size_t *)                                     \
  F(cuMemAlloc_v2, CUdeviceptr *, size_t)                                    \
  F(cuMemsetD8Async, CUdeviceptr, unsigned char, size_t, CUstream)           \
  F(cuMemcpyHtoDAsync_v2, CUdeviceptr, const void *, size_t, CUstream)       \
  F(cuMemcpyDtoHAsync_v2, void *, CUdeviceptr, size_t, CUstream)             \
  F(cuStreamCreate, CUstream *, unsigned)                                    \
  F(cuStreamSynchronize, CUstream)                                           \
  F(cuEventCreate, CUevent *, unsigned)                                      \
  F(cuEventRecord, CUevent, CUstream)                                        \
  F(cuEventElapsedTime, float *, CUevent, CUevent)                           \
  F(cuStreamBeginCapture_v2, CUstream, CUstreamCaptureMode)                  \
  F(cuStreamEndCapture, CUstream, CUgraph *)                                 \
  F(cuGraphInstantiateWithFlags, CUgraphExec *, CUgraph, unsigned long long) \
  F(cuGraphLaunch, CUgraphExec, CUstream)                                    \
  F(cuGraphExecDestroy, CUgraphExec)                                         \
  F(cuGraphDestroy, CUgraph)

#define BUFFERS const void *, void *, size_t, ncclDataType_t
#define EACH_NCCL_FUNCTION(F)                                                  \
  F(ncclGetVersion, int *)                                                     \
  F(ncclGetUniqueId, ncclUniqueId *)                                           \
  F(ncclCommInitRank, ncclComm_t *, int, ncclUniqueId, int)                    \
  F(ncclCommSplit, ncclComm_t, int, int, ncclComm_t *, ncclConfig_t *)         \
  F(ncclCommCount, const ncclComm_t, int *)                                    \
  F(ncclCommUserRank, const ncclComm_t, int *)                                 \
  F(ncclCommDestroy, ncclComm_t)                                               \
  F(ncclGroupStart, void)                                                      \
  F(ncclGroupEnd, void)                                                        \
  F(ncclAllReduce, BUFFERS, ncclRedOp_t, ncclComm_t, CUstream)                 \
  F(ncclReduceScatter, BUFFERS, ncclRedOp_t, ncclComm_t, CUstream)             \
  F(ncclAllGather, BUFFERS, ncclComm_t, CUstream)                              \
  F(ncclBroadcast, BUFFERS, int, ncclComm_t, CUstream)                         \
  F(ncclReduce, BUFFERS, ncclRedOp_t, int, ncclComm_t, CUstream)               \
  F(ncclSend, const void *, size_t, ncclDataType_t, int, ncclComm_t, CUstream) \
  F(ncclRecv, void *, size_t, ncclDataType_t, int, ncclComm_t, CUstream)

#define DEFINE_CONSTANT(ours, theirs, value) ours = value,
enum { EACH_CONSTANT(DEFINE_CONSTANT) };

#define DECLARE_DRIVER(name, ...) CUresult (*name)(__VA_ARGS__);
#define DECLARE_NCCL(name, ...) ncclResult_t (*name)(__VA_ARGS__);
extern struct api {
  EACH_DRIVER_FUNCTION(DECLARE_DRIVER)
  EACH_NCCL_FUNCTION(DECLARE_NCCL)
  const char *(*ncclGetErrorString)(ncclResult_t);
} api;

#ifdef REAL_HEADERS
#define CHECK_FUNCTION(name, ...) _Static_assert(__builtin_types_compatible_p(typeof(api.name), typeof(&name)), #name);
#define CHECK_CONSTANT(ours, theirs, value) _Static_assert((int)theirs == value, #theirs);
EACH_DRIVER_FUNCTION(CHECK_FUNCTION)
EACH_NCCL_FUNCTION(CHECK_FUNCTION)
CHECK_FUNCTION(ncclGetErrorString)
EACH_CONSTANT(CHECK_CONSTANT)
_Static_assert(sizeof(ncclUniqueId) == 128 && sizeof(CUdeviceptr) == 8 && sizeof(CUdevice) == 4, "sizes");
#endif

/* Each of these ends the process if it fails. open_driver() returns the number of GPUs. */
int open_driver(void);
void open_nccl(const char *path);
void check_cuda(CUresult result, const char *name);
void check_nccl(ncclResult_t result, const char *name);

#define CUDA(name, ...) check_cuda(api.name(__VA_ARGS__), #name)
#define NCCL(name, ...) check_nccl(api.name(__VA_ARGS__), #name)

void *allocate(size_t bytes);

#endif
