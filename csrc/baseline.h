/* The tuner that the job had before this one, such as a cloud vendor's. It is
 * loaded and called as NCCL alone would have, so that its answers are the same. */
#ifndef NCCLTUNE_BASELINE_H
#define NCCLTUNE_BASELINE_H

#include "nccl_tuner.h"

/* What NCCL passes to init. Before v5 the id is 0, and the last two are NULL. */
struct init_arguments {
  int abi;
  uint64_t comm_id;
  size_t ranks;
  size_t nodes;
  ncclDebugLogger_t log;
  ncclNvlDomainInfo_v5_t *domains;
  ncclTunerConstants_v5_t *constants;
};

struct baseline {
  const char *file; /* as the loader found it, or STATIC_PLUGIN; empty if there is none */
  int abi;          /* 0 if there is no tuner to ask */
  union {
    const void *symbol;
    const ncclTuner_v2_t *v2;
    const ncclTuner_v3_t *v3;
    const ncclTuner_v4_t *v4;
    const ncclTuner_v5_t *v5; /* v6 starts the same way */
    const ncclTuner_v6_t *v6;
  };
  void *context;
};

/* Opens the library that NCCL_TUNER_BASELINE names, for good. It fails if that
 * cannot be done: this rank would decide otherwise than the rest. */
ncclResult_t baseline_load(struct baseline *b, const struct init_arguments *a);

/* These two do nothing where there is no tuner to ask. */
ncclResult_t baseline_init(struct baseline *b, const struct init_arguments *a);
ncclResult_t baseline_finalize(const struct baseline *b);

/* For an NCCL that shows a cost table. */
ncclResult_t baseline_ask(const struct baseline *b, ncclFunc_t collective, size_t bytes, int pipe_ops, float *costs,
                          int algorithms, int protocols, int reg_buff, int *channels);

#endif
