/* Loads a tuner as NCCL does, and hides the differences between ABI versions. */
#ifndef NCCLTUNE_HOST_TUNER_H
#define NCCLTUNE_HOST_TUNER_H

#include "nccl_tuner.h"

#define NUM_CELLS (NCCL_NUM_ALGORITHMS * NCCL_NUM_PROTOCOLS)
#define CELL(algorithm, protocol) (NCCL_ALGO_##algorithm * NCCL_NUM_PROTOCOLS + NCCL_PROTO_##protocol)

struct tuner {
  void *library;
  int version;
  const char *name;
  union {
    const void *symbol;
    const ncclTuner_v2_t *v2;
    const ncclTuner_v3_t *v3;
    const ncclTuner_v4_t *v4;
    const ncclTuner_v5_t *v5; /* v6 starts the same way */
  };
};

struct query {
  int collective;
  size_t bytes;
  int pipe_ops;
  int reg_buff;
  float costs[NUM_CELLS]; /* in and out */
  int channels;           /* out */
};

/* Takes the highest ABI version up to `newest`. Returns NULL, or why it failed. */
const char *tuner_open(struct tuner *t, const char *path, int newest);
void tuner_close(struct tuner *t);

ncclResult_t tuner_init(const struct tuner *t, void **context, uint64_t comm_id, size_t nodes, size_t ranks,
                        ncclDebugLogger_t log);

/* On v2 the answer goes into the table unchecked, as NCCL 2.21 would run it. */
ncclResult_t tuner_ask(const struct tuner *t, void *context, struct query *q);
ncclResult_t tuner_finalize(const struct tuner *t, void *context);

/* An all-reduce for which Tree and Ring are offered, and Ring/Simple is best. */
struct query plain_all_reduce(size_t bytes);

#endif
