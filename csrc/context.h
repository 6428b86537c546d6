/* What the tuner keeps for one communicator, and the steps that all its answers share. */
#ifndef NCCLTUNE_CONTEXT_H
#define NCCLTUNE_CONTEXT_H

#include "baseline.h"
#include "lookup.h"
#include "release.h"

/* A NULL context is a communicator that is left alone. */
struct context {
  const struct table *table; /* NULL if there is only a baseline */
  struct source *recording;  /* or NULL */
  struct release release;
  unsigned plain_collectives; /* a bit for each whose usual call needs only a shortcut */
  bool multi_node;
  bool user_chooses;    /* NCCL_ALGO or NCCL_PROTO is set */
  bool baseline_chunks; /* it has a getChunkSize */
  struct baseline baseline;
  /* A bit for each cell that a rule chose, and the baseline has not since. NCCL asks for a chunk size
   * after the choices of a whole group, with one channel's bytes, so only the pair tells whose it is. */
  uint32_t ruled_cells[NCCL_NUM_FUNCTIONS];
};

#define NO_DECISION ((struct decision){0, -1, 0})

/* From 2.31 NCCL first asks with no operations, to weigh a symmetric-memory kernel. That call
 * chooses no pair, and its size can be one rank's share, so no rule meets it and it is not recorded. */
HOT bool is_preliminary(const struct context *c, int pipe_ops) { return pipe_ops == 0 && c->release.is_nccl; }

/* For grouped broadcasts NCCL counts one operation, and offers neither CollNet nor NVLS. */
HOT bool may_be_broadcasts(const struct context *c, const struct call *call) {
  if (!c->release.overruns_channels || call->collective != ncclFuncAllGather || call->pipe_ops > 1) return false;
  return cheapest_cell(call, NCCL_ALGO_NVLS, ANY) < 0 && cheapest_cell(call, NCCL_ALGO_COLLNET_DIRECT, ANY) < 0;
}

HOT bool changes_call(struct decision d) { return d.cell >= 0 || d.channels; }

HOT void apply(struct decision d, float *costs, int *channels) {
  if (d.cell >= 0) costs[d.cell] = 0;
  if (d.channels && channels) *channels = d.channels;
}

#endif
