/* What is kept of a call of the tuner. It runs on NCCL's launch path, so it
 * reduces the cost table to a few bytes and leaves all spelling to the writer. */
#ifndef NCCLTUNE_CALL_RECORD_H
#define NCCLTUNE_CALL_RECORD_H

#include "lookup.h"
#include "recorder.h"

#define KNOWN_CELLS (NCCL_NUM_ALGORITHMS * NCCL_NUM_PROTOCOLS)

typedef float four_costs __attribute__((vector_size(16)));

HOT void note_offers(struct call_record *c, const float *costs) {
  four_words found = {0};
#pragma GCC unroll 5
  for (int i = 0; i + 4 <= KNOWN_CELLS; i += 4) {
    four_costs four;
    memcpy(&four, costs + i, sizeof four);
    found |= (four_words)(four >= 0) & (four_words){1, 2, 4, 8} << i;
  }
  uint32_t offered = found[0] | found[1] | found[2] | found[3];
  for (int i = KNOWN_CELLS / 4 * 4; i < KNOWN_CELLS; i++) offered |= (uint32_t)(costs[i] >= 0) << i;

  /* Costs from 0 order as their bits do, so one minimum finds the first cheapest. */
  uint64_t least = UINT64_MAX;
  for (uint32_t rest = offered; rest; rest &= rest - 1) {
    uint32_t cell = (uint32_t)__builtin_ctz(rest), bits;
    memcpy(&bits, costs + cell, sizeof bits);
    uint64_t key = (uint64_t)(bits << 1) << 8 | cell;
    least = key < least ? key : least;
  }
  if (offered) c->offered = offered, c->own_cell = (int8_t)least, c->predicted = costs[(uint8_t)least];
}

/* NCCL 2.22 has fewer rows, and a later one may have rows or columns with no name here. */
static __attribute__((noinline)) int fit_table(float *known, const struct call *call, int forced) {
  int known_forced = UNKNOWN;
  for (int cell = 0; cell < KNOWN_CELLS; cell++) {
    int a = cell / NCCL_NUM_PROTOCOLS, p = cell % NCCL_NUM_PROTOCOLS;
    bool has = a < call->algorithms && p < call->protocols;
    known[cell] = has ? call->costs[a * call->protocols + p] : NCCL_ALGO_PROTO_IGNORE;
    if (has && a * call->protocols + p == forced) known_forced = cell;
  }
  return known_forced;
}

/* Reads the costs, so it comes before the decision is written into them. */
HOT void record_call(const struct source *source, const struct call *call, struct decision d) {
  if ((unsigned)call->collective >= NCCL_NUM_FUNCTIONS || (!source->rows && call->collective != ncclFuncAllReduce))
    return;
  float known[KNOWN_CELLS];
  const float *costs = call->costs;
  if (call->algorithms != NCCL_NUM_ALGORITHMS || call->protocols != NCCL_NUM_PROTOCOLS) {
    struct call copy = *call; /* so that the usual call's can stay in registers */
    d.cell = fit_table(known, &copy, d.cell);
    costs = known;
  }
  uint64_t now = clock_ns(CLOCK_REALTIME), position;
  struct record *r = recorder_claim(source, call->collective, &position);
  if (!r) return;
  r->source = source, r->time_ns = now, r->bytes = call->bytes, r->collective = call->collective;
  r->call = (struct call_record){
      0, 0, d.line, call->pipe_ops, (int8_t)call->reg_buff, UNKNOWN, (int8_t)d.cell, (uint8_t)d.channels};
  if (!call->unpriced) note_offers(&r->call, costs);
  ring_publish(source->ring, position);
}

#endif
