/* The answers of a communicator that has a baseline. Only one of a rule and the
 * baseline answers a call: two cells of cost 0 would tie. */
#ifndef NCCLTUNE_CHAIN_H
#define NCCLTUNE_CHAIN_H

#include "context.h"

ncclResult_t chain_answer(struct context *c, ncclFunc_t collective, size_t bytes, int pipe_ops, float *costs,
                          int algorithms, int protocols, int reg_buff, int *channels);

/* For a call of NCCL 2.21 that `rule` did not change. */
ncclResult_t chain_pass_on_v2(const struct context *c, const struct call *call, struct decision rule,
                              int collnet_support, int nvls_support, int *algorithm, int *protocol, int *channels);

ncclResult_t chain_chunk_size(void *context, ncclFunc_t collective, size_t bytes, int algorithm, int protocol,
                              int channels, size_t *chunk_size);

#endif
