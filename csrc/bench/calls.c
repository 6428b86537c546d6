/* Where a step's buffers lie, and its call of NCCL. Reductions are sums, and the root is rank 0. */
#include "bench.h"

struct call lay_out(const struct bench *b, const struct step *step, int number) {
  static const size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  size_t ranks = (size_t)b->group.ranks;
  struct call c = {step->collective, step->datatype, sizes[step->datatype], .input_blocks = 1, .output_blocks = 1};
  if (c.collective == REDUCE_SCATTER || c.collective == ALL_TO_ALL) c.input_blocks = ranks;
  if (c.collective == ALL_GATHER || c.collective == ALL_TO_ALL) c.output_blocks = ranks;
  c.most_blocks = c.input_blocks > c.output_blocks ? c.input_blocks : c.output_blocks;
  c.count = step->bytes / c.element_bytes / c.most_blocks;

  size_t stride = (step->bytes + 15) / 16 * 16;
  size_t places = stride && b->capacity / stride ? b->capacity / stride : 1;
  size_t shift = stride * ((size_t)number % places);
  c.input = b->input + shift;
  c.output = b->output + shift;
  if (!step->in_place) return c;
  size_t own_block = (size_t)b->group.rank * c.count * c.element_bytes;
  c.input = c.output + (c.input_blocks < c.output_blocks ? own_block : 0);
  if (c.output_blocks < c.input_blocks) c.output += own_block;
  return c;
}

static void exchange(const struct bench *b, const struct call *c) {
  const struct team *g = &b->group;
  bool with_all = c->collective == ALL_TO_ALL;
  size_t stride = with_all ? c->count * c->element_bytes : 0;
  NCCL(ncclGroupStart);
  for (int peer = 0; peer < (with_all ? g->ranks : 1); peer++) {
    int to = with_all ? peer : (g->rank + 1) % g->ranks;
    int from = with_all ? peer : (g->rank + g->ranks - 1) % g->ranks;
    NCCL(ncclSend, (void *)(c->input + (size_t)to * stride), c->count, c->datatype, to, g->comm, b->stream);
    NCCL(ncclRecv, (void *)(c->output + (size_t)from * stride), c->count, c->datatype, from, g->comm, b->stream);
  }
  NCCL(ncclGroupEnd);
}

void enqueue(const struct bench *b, const struct call *c) {
  void *input = (void *)c->input;
  void *output = (void *)c->output;
  ncclComm_t comm = b->group.comm;
  switch (c->collective) {
    case BROADCAST:
      NCCL(ncclBroadcast, input, output, c->count, c->datatype, 0, comm, b->stream);
      break;
    case REDUCE:
      NCCL(ncclReduce, input, output, c->count, c->datatype, OPERATOR_SUM, 0, comm, b->stream);
      break;
    case ALL_GATHER:
      NCCL(ncclAllGather, input, output, c->count, c->datatype, comm, b->stream);
      break;
    case REDUCE_SCATTER:
      NCCL(ncclReduceScatter, input, output, c->count, c->datatype, OPERATOR_SUM, comm, b->stream);
      break;
    case ALL_REDUCE:
      NCCL(ncclAllReduce, input, output, c->count, c->datatype, OPERATOR_SUM, comm, b->stream);
      break;
    case SEND_RECEIVE:
    case ALL_TO_ALL:
      exchange(b, c);
  }
}
