/* A tuner for the tests to chain to. -DV2 to -DV6 choose the versions that it exports.
 *
 * Each version chooses otherwise, and none as NCCL would, so what ran shows which was asked. With
 * VENDOR_TRACE set, every call is added to that file with its arguments. VENDOR_FAILS names a
 * function that returns an error. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "nccl_tuner.h"

#ifndef TRACE_VARIABLE
#define TRACE_VARIABLE "VENDOR_TRACE"
#endif

#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)

/* Which of them a build uses depends on its versions. */
#define OPTIONAL static __attribute__((unused))

struct vendor {
  size_t ranks;
};

static __attribute__((format(printf, 2, 3))) ncclResult_t trace(const char *function, const char *format, ...) {
  const char *path = getenv(TRACE_VARIABLE);
  FILE *file = path ? fopen(path, "a") : NULL;
  if (file) {
    va_list arguments;
    va_start(arguments, format);
    fprintf(file, "%s ", function);
    vfprintf(file, format, arguments);
    fputc('\n', file);
    va_end(arguments);
    fclose(file);
  }
  const char *failing = getenv("VENDOR_FAILS");
  return failing && strcmp(failing, function) == 0 ? ncclInternalError : ncclSuccess;
}

OPTIONAL ncclResult_t init(size_t ranks, size_t nodes, ncclDebugLogger_t log, void **context) {
  ncclResult_t result = trace("init", "ranks=%zu nodes=%zu logger=%d", ranks, nodes, log != NULL);
  if (result != ncclSuccess) return result;
  struct vendor *v = malloc(sizeof *v);
  if (!v) return ncclSystemError;
  v->ranks = ranks;
  *context = v;
  return ncclSuccess;
}

/* The edit moves the small calls that getCollInfo leaves alone off Ring/LL. */
OPTIONAL ncclResult_t init_v5(void **context, uint64_t comm_id, size_t ranks, size_t nodes, ncclDebugLogger_t log,
                              ncclNvlDomainInfo_v5_t *domains, ncclTunerConstants_v5_t *constants) {
  trace("model", "has_id=%d domains=%d", comm_id != 0, domains->nNvlDomains);
  constants->baseLatencies[NCCL_ALGO_RING][NCCL_PROTO_LL] += 100;
  return init(ranks, nodes, log, context);
}

OPTIONAL ncclResult_t finalize(void *context) {
  ncclResult_t result = trace("finalize", "ranks=%zu", ((struct vendor *)context)->ranks);
  free(context);
  return result;
}

OPTIONAL ncclResult_t choose_v2(void *context, ncclFunc_t collective, size_t bytes, int collnet, int nvls, int pipe_ops,
                                int *algorithm, int *protocol, int *channels) {
  if (collective == ncclFuncAllReduce && bytes >= 64 * KIB) {
    *algorithm = bytes < 64 * MIB ? NCCL_ALGO_TREE : NCCL_ALGO_COLLNET_CHAIN; /* which is not on offer */
    *protocol = NCCL_PROTO_SIMPLE;
    *channels = 2;
  }
  return trace("choose", "collective=%d bytes=%zu pipe_ops=%d collnet=%d nvls=%d ranks=%zu", collective, bytes,
               pipe_ops, collnet, nvls, ((struct vendor *)context)->ranks);
}

/* Beside a plain choice, it makes the two that releases read differently: a tie, and a cost of -1. */
static ncclResult_t choose(int version, void *context, ncclFunc_t collective, size_t bytes, int pipe_ops, float *costs,
                           int algorithms, int protocols, int reg_buff, int *channels) {
  float *tree = costs + NCCL_ALGO_TREE * protocols;
  float *ring = costs + NCCL_ALGO_RING * protocols;
  ncclResult_t result =
      trace("choose", "collective=%d bytes=%zu pipe_ops=%d table=%dx%d ring_ll=%g reg_buff=%d ranks=%zu", collective,
            bytes, pipe_ops, algorithms, protocols, ring[NCCL_PROTO_LL], reg_buff, ((struct vendor *)context)->ranks);
  if (collective == ncclFuncBroadcast && bytes >= 64 * MIB && ring[NCCL_PROTO_LL] >= 0) {
    ring[NCCL_PROTO_LL] = 0;
    ring[NCCL_PROTO_SIMPLE] = 0;
  }
  if (collective != ncclFuncAllReduce || bytes < 64 * KIB || tree[NCCL_PROTO_LL] < 0) return result;
  if (bytes >= 256 * MIB) {
    ring[NCCL_PROTO_SIMPLE] = NCCL_ALGO_PROTO_IGNORE;
    return result;
  }
  tree[NCCL_PROTO_LL] = 0;
  if (bytes >= 64 * MIB) ring[NCCL_PROTO_LL] = 0;
  *channels = version == 3 ? 3 : 1;
  return result;
}

OPTIONAL ncclResult_t choose_v3(void *context, ncclFunc_t collective, size_t bytes, int pipe_ops, float **costs,
                                int algorithms, int protocols, int *channels) {
  return choose(3, context, collective, bytes, pipe_ops, (float *)costs, algorithms, protocols, -1, channels);
}

OPTIONAL ncclResult_t choose_v4(void *context, ncclFunc_t collective, size_t bytes, int pipe_ops, float **costs,
                                int algorithms, int protocols, int reg_buff, int *channels) {
  return choose(4, context, collective, bytes, pipe_ops, (float *)costs, algorithms, protocols, reg_buff, channels);
}

OPTIONAL ncclResult_t chunk(void *context, ncclFunc_t collective, size_t bytes, int algorithm, int protocol,
                            int channels, size_t *size) {
  ncclResult_t result = trace("chunk", "collective=%d bytes=%zu pair=%d/%d channels=%d size=%zu ranks=%zu", collective,
                              bytes, algorithm, protocol, channels, *size, ((struct vendor *)context)->ranks);
  *size = 16 * KIB;
  return result;
}

#ifdef V2
const ncclTuner_v2_t ncclTunerPlugin_v2 = {"vendor", init, choose_v2, finalize};
#endif
#ifdef V3
const ncclTuner_v3_t ncclTunerPlugin_v3 = {"vendor", init, choose_v3, finalize};
#endif
#ifdef V4
const ncclTuner_v4_t ncclTunerPlugin_v4 = {"vendor", init, choose_v4, finalize};
#endif
#ifdef V5
const ncclTuner_v5_t ncclTunerPlugin_v5 = {"vendor", init_v5, choose_v4, finalize};
#endif
#ifdef V6
const ncclTuner_v6_t ncclTunerPlugin_v6 = {"vendor", init_v5, choose_v4, finalize, chunk};
#endif
