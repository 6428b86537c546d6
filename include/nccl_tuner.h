/* NCCL's tuner interface. A plugin exports a struct named ncclTunerPlugin_vN,
 * and NCCL takes the highest version that it knows and finds. */
#ifndef NCCLTUNE_NCCL_TUNER_H
#define NCCLTUNE_NCCL_TUNER_H

#include "nccl_common.h"

#define NCCL_ALGO_UNDEF (-1)
#define NCCL_ALGO_TREE 0
#define NCCL_ALGO_RING 1
#define NCCL_ALGO_COLLNET_DIRECT 2
#define NCCL_ALGO_COLLNET_CHAIN 3
#define NCCL_ALGO_NVLS 4
#define NCCL_ALGO_NVLS_TREE 5
#define NCCL_ALGO_PAT 6
#define NCCL_NUM_ALGORITHMS 7

#define NCCL_PROTO_UNDEF (-1)
#define NCCL_PROTO_LL 0
#define NCCL_PROTO_LL128 1
#define NCCL_PROTO_SIMPLE 2
#define NCCL_NUM_PROTOCOLS 3

/* The cost of a pair that is not offered. Never write it: from 2.32 a negative
 * cost wins. */
#define NCCL_ALGO_PROTO_IGNORE (-1.0f)

/* NCCL 2.21: no cost table, and the answer is used unchecked. */
typedef struct {
  const char *name;
  ncclResult_t (*init)(size_t ranks, size_t nodes, ncclDebugLogger_t log, void **context);
  ncclResult_t (*getCollInfo)(void *context, ncclFunc_t collective, size_t bytes, int collnet_support, int nvls_support,
                              int pipe_ops, int *algorithm, int *protocol, int *channels);
  ncclResult_t (*destroy)(void *context);
} ncclTuner_v2_t;

/* NCCL 2.22. Despite its type, `costs` is a flat float[algorithms * protocols]. */
typedef struct {
  const char *name;
  ncclResult_t (*init)(size_t ranks, size_t nodes, ncclDebugLogger_t log, void **context);
  ncclResult_t (*getCollInfo)(void *context, ncclFunc_t collective, size_t bytes, int pipe_ops, float **costs,
                              int algorithms, int protocols, int *channels);
  ncclResult_t (*destroy)(void *context);
} ncclTuner_v3_t;

typedef ncclResult_t (*ncclTunerGetCollInfo_t)(void *context, ncclFunc_t collective, size_t bytes, int pipe_ops,
                                               float **costs, int algorithms, int protocols, int reg_buff,
                                               int *channels);

/* NCCL 2.24. */
typedef struct {
  const char *name;
  ncclResult_t (*init)(size_t ranks, size_t nodes, ncclDebugLogger_t log, void **context);
  ncclTunerGetCollInfo_t getCollInfo;
  ncclResult_t (*destroy)(void *context);
} ncclTuner_v4_t;

typedef struct {
  int nNvlDomains;
  int minRanksPerNvlDomain;
  int maxRanksPerNvlDomain;
} ncclNvlDomainInfo_v5_t;

/* The inputs of NCCL's cost model. An edit shifts every later choice. */
typedef struct {
  double baseLatencies[NCCL_NUM_ALGORITHMS][NCCL_NUM_PROTOCOLS];
  double hwLatencies[3][NCCL_NUM_ALGORITHMS][NCCL_NUM_PROTOCOLS];
  double llMaxBws[4][3];
  double perChMaxRingLL128Bws[4][3];
  double perChMaxTreeLL128Bws[4][3];
  double perChMaxTreeBws[4][3];
  double perChMaxNVLSTreeBws[4][3];
} ncclTunerConstants_v5_t;

typedef ncclResult_t (*ncclTunerInit_t)(void **context, uint64_t comm_id, size_t ranks, size_t nodes,
                                        ncclDebugLogger_t log, ncclNvlDomainInfo_v5_t *domains,
                                        ncclTunerConstants_v5_t *constants);

/* NCCL 2.28. */
typedef struct {
  const char *name;
  ncclTunerInit_t init;
  ncclTunerGetCollInfo_t getCollInfo;
  ncclResult_t (*finalize)(void *context);
} ncclTuner_v5_t;

/* NCCL 2.30. getChunkSize may be NULL. */
typedef struct {
  const char *name;
  ncclTunerInit_t init;
  ncclTunerGetCollInfo_t getCollInfo;
  ncclResult_t (*finalize)(void *context);
  ncclResult_t (*getChunkSize)(void *context, ncclFunc_t collective, size_t bytes, int algorithm, int protocol,
                               int channels, size_t *chunk_size);
} ncclTuner_v6_t;

#endif
