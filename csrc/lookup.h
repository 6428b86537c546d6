/* The answer to one call, from the table that Go compiled: no lock, allocation
 * or system call. rules.Decide is the same decision, written plainly. */
#ifndef NCCLTUNE_LOOKUP_H
#define NCCLTUNE_LOOKUP_H

#include <stdbool.h>
#include <string.h>

#include "nccl_tuner.h"

#define NUM_OCTAVES 65
#define ANY (-1)
#define GUARD_RATIO 128 /* see rules.GuardRatio */

/* The Go package internal/policy describes these four. */
struct octave {
  uint32_t base;
  uint8_t shift;
  uint8_t steps;
};

struct choice {
  uint32_t line;
  uint32_t next;
  int32_t pipe_ops;
  int8_t reg_buff;
  int8_t algorithm;
  int8_t protocol;
  int8_t channels;
};

struct shortcut {
  int8_t cell;
  int8_t channels;
};
#define NO_RULE (-1)
#define NO_SHORTCUT (-2)

struct table {
  const uint32_t *buckets;
  const uint64_t *ends;
  const struct shortcut *shortcuts;
  const struct choice *first;
  const struct choice *later;
  struct octave octaves[NCCL_NUM_FUNCTIONS][NUM_OCTAVES];
};

struct call {
  int collective;
  uint64_t bytes;
  int pipe_ops;
  int reg_buff; /* ANY where NCCL does not tell */
  const float *costs;
  int algorithms;
  int protocols;
  bool multi_node;
  bool unpriced;          /* the costs only say what is safe, so there is no cheapest cell */
  bool may_be_broadcasts; /* which NCCL shows as an all-gather, and runs on as many channels as it is told */
};

struct decision {
  uint32_t line; /* of the deciding rule, or 0 */
  int cell;      /* to force, or -1 */
  int channels;  /* to set, or 0 */
};

#define HOT static inline __attribute__((always_inline))

HOT size_t find_segment(const struct table *t, int collective, uint64_t bytes) {
  struct octave o = t->octaves[collective][bytes ? 64 - __builtin_clzll(bytes) : 0];
  size_t segment = t->buckets[(uint32_t)(o.base + (uint32_t)(bytes >> o.shift))];
  /* A step too many is harmless, so the usual one or none takes no branch. */
  if (__builtin_expect(o.steps > 1, 0))
    for (size_t step = (size_t)1 << (o.steps - 1); step > 1; step >>= 1)
      segment += t->ends[segment + step - 1] < bytes ? step : 0;
  return segment + (t->ends[segment] < bytes);
}

/* The cheapest offered cell of a row, a column or the whole table; or -1. */
HOT int cheapest_cell(const struct call *call, int algorithm, int protocol) {
  if (algorithm >= call->algorithms || protocol >= call->protocols) return -1;
  if (algorithm != ANY && protocol != ANY) {
    int cell = algorithm * call->protocols + protocol;
    return call->costs[cell] >= 0 ? cell : -1;
  }
  if (call->unpriced) return -1;
  int best = -1;
  int last_row = algorithm == ANY ? call->algorithms - 1 : algorithm;
  int last_column = protocol == ANY ? call->protocols - 1 : protocol;
  for (int a = algorithm == ANY ? 0 : algorithm; a <= last_row; a++) {
    for (int p = protocol == ANY ? 0 : protocol; p <= last_column; p++) {
      int cell = a * call->protocols + p;
      if (call->costs[cell] >= 0 && (best < 0 || call->costs[cell] < call->costs[best])) best = cell;
    }
  }
  return best;
}

typedef uint32_t four_words __attribute__((vector_size(16)));
typedef int32_t four_ranks __attribute__((vector_size(16)));
typedef int64_t four_flags __attribute__((vector_size(16)));

/* Positive floats order as their bits do. Adding this puts them below zero and
 * every negative cost, so that one comparison finds a cheaper offered cell. */
#define POSITIVE_FIRST 0x7fffffffu

HOT int32_t cost_rank(float cost) {
  uint32_t bits;
  memcpy(&bits, &cost, sizeof bits);
  return (int32_t)(bits + POSITIVE_FIRST);
}

/* Whether NCCL prices a cell so far above its best that it is a ban. */
HOT bool guarded(const float *costs, int cells, int cell) {
  float limit = costs[cell] / GUARD_RATIO;
  if (!(limit > 0)) return false;
  int32_t rank = cost_rank(limit);
  int i = 0;
  four_flags found = {0};
#pragma GCC unroll 5
  for (; i + 4 <= cells; i += 4) {
    four_words four;
    memcpy(&four, costs + i, sizeof four);
    found |= (four_flags)((four_ranks)(four + POSITIVE_FIRST) < rank);
  }
  bool below = found[0] | found[1];
  for (; i < cells; i++) below |= cost_rank(costs[i]) < rank;
  return below;
}

/* Whether NCCL would take a channel count for this cell without capping it. */
HOT bool uncapped(const struct call *call, int cell) {
  int collnet = NCCL_ALGO_COLLNET_DIRECT * call->protocols;
  return cell >= collnet && cell < (call->multi_node ? NCCL_ALGO_NVLS_TREE : NCCL_ALGO_NVLS) * call->protocols;
}

/* A tuner is not told how many channels exist, and there may be only one. */
HOT int safe_channels(const struct call *call, int cell, int channels) {
  return uncapped(call, cell) || (call->may_be_broadcasts && channels > 1) ? 0 : channels;
}

HOT bool admits(const struct choice *c, const struct call *call) {
  return (c->pipe_ops == ANY || c->pipe_ops == call->pipe_ops) && (c->reg_buff == ANY || c->reg_buff == call->reg_buff);
}

HOT struct decision decide(const struct table *t, const struct call *call) {
  struct decision none = {0, -1, 0};
  if ((unsigned)call->collective >= NCCL_NUM_FUNCTIONS) return none;
  /* A chain ends at later[0], whose line is 0. */
  const struct choice *c = &t->first[find_segment(t, call->collective, call->bytes)];
  for (; c->line; c = &t->later[c->next]) {
    if (!admits(c, call)) continue;
    bool keeps_pair = c->algorithm == ANY && c->protocol == ANY;
    if (keeps_pair && call->unpriced) return (struct decision){c->line, -1, c->channels};
    int cell = cheapest_cell(call, c->algorithm, c->protocol);
    if (cell < 0 || (!keeps_pair && guarded(call->costs, call->algorithms * call->protocols, cell))) continue;
    return (struct decision){c->line, keeps_pair ? -1 : cell, safe_channels(call, cell, c->channels)};
  }
  return none;
}

#endif
