#include "chain.h"

#include "call_record.h"
#include "winning_cell.h"

static uint32_t bit_of(int cell) { return (unsigned)cell < KNOWN_CELLS ? 1u << cell : 0; }

/* What a baseline answered is recorded with no rule's line. If it changed nothing either, the rule keeps its own. */
static struct decision as_answered(struct decision rule, int cell, const int *channels) {
  bool sets_channels = channels && *channels > 0 && *channels <= UINT8_MAX;
  struct decision answered = {0, cell, sets_channels ? *channels : 0};
  return changes_call(answered) ? answered : rule;
}

static ncclResult_t ask(const struct context *c, const struct call *call, float *costs, int *channels) {
  return baseline_ask(&c->baseline, call->collective, call->bytes, call->pipe_ops, costs, call->algorithms,
                      call->protocols, call->reg_buff, channels);
}

/* Asks the baseline, and works out from the costs what it chose. */
static ncclResult_t ask_and_watch(struct context *c, struct call call, struct decision rule, float *costs,
                                  int *channels) {
  int cells = call.algorithms * call.protocols;
  size_t size = (size_t)cells * sizeof *costs;
  float offered[MOST_CELLS];
  call.costs = memcpy(offered, costs, size);
  ncclResult_t result = ask(c, &call, costs, channels);
  int winner = winning_cell(&c->release, offered, costs, cells);
  c->ruled_cells[call.collective] &= ~bit_of(winner);
  if (c->recording) {
    bool edited = memcmp(offered, costs, size) != 0;
    record_call(c->recording, &call, as_answered(rule, edited ? winner : -1, channels));
  }
  return result;
}

ncclResult_t chain_answer(struct context *c, ncclFunc_t collective, size_t bytes, int pipe_ops, float *costs,
                          int algorithms, int protocols, int reg_buff, int *channels) {
  struct call call = {collective, bytes, pipe_ops, reg_buff, costs, algorithms, protocols, c->multi_node, false, false};
  int cells = algorithms * protocols;
  if (!c->table || is_preliminary(c, pipe_ops) || (unsigned)collective >= NCCL_NUM_FUNCTIONS || cells > MOST_CELLS)
    return ask(c, &call, costs, channels);
  call.may_be_broadcasts = may_be_broadcasts(c, &call);
  struct decision d = decide(c->table, &call);
  if (!changes_call(d)) {
    bool answer_matters = c->recording || c->ruled_cells[collective];
    return answer_matters ? ask_and_watch(c, call, d, costs, channels) : ask(c, &call, costs, channels);
  }
  if (c->recording) record_call(c->recording, &call, d);
  if (c->baseline_chunks)
    c->ruled_cells[collective] |= bit_of(d.cell >= 0 ? d.cell : winning_cell(&c->release, costs, costs, cells));
  apply(d, costs, channels);
  return ncclSuccess;
}

ncclResult_t chain_pass_on_v2(const struct context *c, const struct call *call, struct decision rule,
                              int collnet_support, int nvls_support, int *algorithm, int *protocol, int *channels) {
  ncclResult_t result = c->baseline.v2->getCollInfo(c->baseline.context, call->collective, call->bytes, collnet_support,
                                                    nvls_support, call->pipe_ops, algorithm, protocol, channels);
  bool names_pair = (unsigned)*algorithm < NCCL_NUM_ALGORITHMS && (unsigned)*protocol < NCCL_NUM_PROTOCOLS;
  int cell = names_pair ? *algorithm * NCCL_NUM_PROTOCOLS + *protocol : -1;
  if (c->recording) record_call(c->recording, call, as_answered(rule, cell, channels));
  return result;
}

ncclResult_t chain_chunk_size(void *context, ncclFunc_t collective, size_t bytes, int algorithm, int protocol,
                              int channels, size_t *chunk_size) {
  const struct context *c = context;
  if (!c || !c->baseline_chunks) return ncclSuccess;
  uint32_t ruled = (unsigned)collective < NCCL_NUM_FUNCTIONS ? c->ruled_cells[collective] : 0;
  if (ruled & bit_of(algorithm * NCCL_NUM_PROTOCOLS + protocol)) return ncclSuccess;
  return c->baseline.v6->getChunkSize(c->baseline.context, collective, bytes, algorithm, protocol, channels,
                                      chunk_size);
}
