/* How NCCL reads a cost table after its tuner has answered. */
#ifndef NCCLTUNE_WINNING_CELL_H
#define NCCLTUNE_WINNING_CELL_H

#include <math.h>

#include "release.h"

/* Room for a table of many more algorithms or protocols than any NCCL has. */
#define MOST_CELLS 128

/* The cell that NCCL will run, now that a tuner has turned the offered costs into these; or -1. */
static inline int winning_cell(const struct release *release, const float *offered, const float *costs, int cells) {
  int best = -1;
  for (int cell = 0; cell < cells; cell++) {
    bool competes = release->ranks_its_offers ? offered[cell] >= 0 && !isnan(costs[cell]) : costs[cell] >= 0;
    if (!competes) continue;
    if (best < 0 || costs[cell] < costs[best] || (costs[cell] == costs[best] && release->ranks_its_offers)) best = cell;
  }
  return best;
}

#endif
