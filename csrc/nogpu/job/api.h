/* What the job calls of NCCL's public API and of CUDA's runtime. They are found at
 * run time, so that building needs neither. */
#ifndef NOGPU_JOB_API_H
#define NOGPU_JOB_API_H

#include <limits.h>
#include <stddef.h>
#include <stdint.h>

#include "../../fail.h"

enum { NCCL_IN_PROGRESS = 7 };

struct unique_id {
  char bytes[128];
};

/* ncclConfig_t as NCCL 2.17 had it, which later releases accept. */
struct config {
  size_t size;
  unsigned magic, version;
  int blocking, cluster_size, min_ctas, max_ctas;
  const char *network;
  int split_share;
};
#define CONFIG(is_blocking) \
  ((struct config){sizeof(struct config), 0xcafebeef, 21700, is_blocking, INT_MIN, INT_MIN, INT_MIN, NULL, INT_MIN})

#define EACH_FUNCTION(F)                                                 \
  F(ncclGetVersion, int *)                                               \
  F(ncclGetUniqueId, struct unique_id *)                                 \
  F(ncclCommInitRankConfig, void **, int, struct unique_id, int, void *) \
  F(ncclCommSplit, void *, int, int, void **, void *)                    \
  F(ncclCommGetAsyncError, void *, int *)                                \
  F(ncclCommFinalize, void *)                                            \
  F(ncclCommDestroy, void *)                                             \
  F(ncclCommAbort, void *)                                               \
  F(ncclGroupStart, void)                                                \
  F(ncclGroupEnd, void)                                                  \
  F(ncclAllReduce, void *, void *, size_t, int, int, void *, void *)     \
  F(ncclReduceScatter, void *, void *, size_t, int, int, void *, void *) \
  F(ncclAllGather, void *, void *, size_t, int, void *, void *)          \
  F(ncclBroadcast, void *, void *, size_t, int, int, void *, void *)     \
  F(ncclReduce, void *, void *, size_t, int, int, int, void *, void *)   \
  F(ncclSend, void *, size_t, int, int, void *, void *)                  \
  F(ncclRecv, void *, size_t, int, int, void *, void *)                  \
  F(cudaGetDeviceCount, int *)                                           \
  F(cudaGetDeviceProperties, void *, int)                                \
  F(cudaSetDevice, int)                                                  \
  F(cudaMalloc, void **, size_t)                                         \
  F(cudaFree, void *)                                                    \
  F(cudaMemcpy, void *, const void *, size_t, int)                       \
  F(cudaStreamCreateWithFlags, void **, unsigned)                        \
  F(cudaStreamSynchronize, void *)                                       \
  F(cudaEventCreate, void **)                                            \
  F(cudaEventRecord, void *, void *)                                     \
  F(cudaEventElapsedTime, float *, void *, void *)                       \
  F(cudaStreamBeginCapture, void *, int)                                 \
  F(cudaStreamEndCapture, void *, void **)                               \
  F(cudaGraphInstantiateWithFlags, void **, void *, unsigned long long)  \
  F(cudaGraphLaunch, void *, void *)                                     \
  F(cudaGraphDestroy, void *)                                            \
  F(cudaGraphExecDestroy, void *)

#define DECLARE(name, ...) int (*name)(__VA_ARGS__);
extern struct api {
  EACH_FUNCTION(DECLARE)
} api;

void load_api(void);

void check(int result, const char *name);
#define CALL(name, ...) check(api.name(__VA_ARGS__), #name)

#endif
