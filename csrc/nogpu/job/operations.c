/* The job's calls of NCCL, and the checks of their results. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "job.h"

enum { NCCL_SUM = 0, NCCL_FLOAT32 = 7 };
enum { COPY_BY_ADDRESS = 4 };

/* Checking more would only be slow. */
#define MAX_CHECKED_BYTES (8 << 20)

enum kind { ALL_REDUCE, ALL_GATHER, REDUCE_SCATTER, BROADCAST, REDUCE, RING, ALL_TO_ALL, NUM_KINDS };
static const char *const names[NUM_KINDS] = {"ar", "ag", "rs", "bc", "rd", "ring", "a2a"};

struct operation {
  enum kind kind;
  size_t count; /* elements of the whole buffer */
  int root;
  struct communicator comm;
  void *input, *output;
};

struct expectation {
  struct operation operation;
  struct expectation *next;
};

static enum kind kind_named(const char *name) {
  enum kind kind = 0;
  while (kind < NUM_KINDS && strcmp(names[kind], name) != 0) kind++;
  return kind;
}

bool is_operation(const char *name) { return kind_named(name) < NUM_KINDS; }

/* Small whole numbers, whose sums are exact in any order. */
static float input_of(int rank, size_t i) { return (float)((i * 7 + (size_t)rank * 13) % 101); }

static float sum_of(int ranks, size_t i) {
  float sum = 0;
  for (int rank = 0; rank < ranks; rank++) sum += input_of(rank, i);
  return sum;
}

static size_t output_count(const struct operation *o) {
  size_t share = o->count / (size_t)o->comm.ranks;
  if (o->kind == REDUCE_SCATTER) return share;
  if (o->kind == ALL_GATHER || o->kind == ALL_TO_ALL) return share * (size_t)o->comm.ranks;
  return o->kind == REDUCE && o->comm.rank != o->root ? 0 : o->count;
}

static float expected(const struct operation *o, size_t i) {
  int ranks = o->comm.ranks;
  size_t share = o->count / (size_t)ranks;
  size_t own_share = (size_t)o->comm.rank * share;
  switch (o->kind) {
    case ALL_GATHER:
      return input_of((int)(i / share), i % share);
    case REDUCE_SCATTER:
      return sum_of(ranks, own_share + i);
    case BROADCAST:
      return input_of(o->root, i);
    case RING:
      return input_of((o->comm.rank + ranks - 1) % ranks, i);
    case ALL_TO_ALL:
      return input_of((int)(i / share), own_share + i % share);
    default:
      return sum_of(ranks, i);
  }
}

/* A checked operation has buffers of its own, since the calls of a group run at once. */
static void expect(struct gpu *g, struct operation *o) {
  size_t bytes = o->count * sizeof(float);
  float *values = malloc(bytes);
  struct expectation *e = malloc(sizeof *e);
  if (!values || !e) fail("out of memory");
  for (size_t i = 0; i < o->count; i++) values[i] = input_of(o->comm.rank, i);
  CALL(cudaMalloc, &o->input, bytes);
  CALL(cudaMalloc, &o->output, bytes);
  CALL(cudaMemcpy, o->input, values, bytes, COPY_BY_ADDRESS);
  free(values);
  *e = (struct expectation){*o, g->expectations};
  g->expectations = e;
}

size_t verify(struct gpu *g) {
  size_t wrong = 0;
  while (g->expectations) {
    struct expectation *e = g->expectations;
    const struct operation *o = &e->operation;
    float *values = calloc(o->count, sizeof(float));
    if (!values) fail("out of memory");
    CALL(cudaMemcpy, values, o->output, o->count * sizeof(float), COPY_BY_ADDRESS);
    for (size_t i = 0; i < output_count(o); i++)
      if (values[i] != expected(o, i) && wrong++ == 0)
        fprintf(stderr, "wrong result of %s on rank %d: element %zu is %g, not %g\n", names[o->kind], o->comm.rank, i,
                (double)values[i], (double)expected(o, i));
    free(values);
    CALL(cudaFree, o->input);
    CALL(cudaFree, o->output);
    g->expectations = e->next;
    free(e);
  }
  return wrong;
}

static size_t element_bytes(int datatype) {
  static const size_t sizes[] = {1, 1, 4, 4, 8, 8, 2, 4, 8, 2, 1, 1};
  if (datatype < 0 || (size_t)datatype >= sizeof sizes / sizeof *sizes) fail("no datatype %d", datatype);
  return sizes[datatype];
}

/* Sends to the rank so far ahead, and receives from the one so far behind. */
static void exchange(const struct operation *o, int distance, int datatype, void *stream) {
  int to = (o->comm.rank + distance) % o->comm.ranks;
  int from = (o->comm.rank + o->comm.ranks - distance) % o->comm.ranks;
  size_t count = o->kind == RING ? o->count : o->count / (size_t)o->comm.ranks;
  size_t stride = o->kind == RING ? 0 : count * element_bytes(datatype);
  CALL(ncclSend, (char *)o->input + (size_t)to * stride, count, datatype, to, o->comm.handle, stream);
  CALL(ncclRecv, (char *)o->output + (size_t)from * stride, count, datatype, from, o->comm.handle, stream);
}

void operate(struct gpu *g, const char *name, size_t bytes, int root, struct options options) {
  int type = options.datatype;
  struct operation o = {kind_named(name), bytes / element_bytes(type), root % g->comm->ranks, *g->comm, g->input,
                        g->output};
  if (options.checked && type == NCCL_FLOAT32 && o.count > 0 && bytes <= MAX_CHECKED_BYTES) expect(g, &o);
  void *comm = o.comm.handle;
  size_t share = o.count / (size_t)o.comm.ranks;
  switch (o.kind) {
    case ALL_REDUCE:
      return CALL(ncclAllReduce, o.input, o.output, o.count, type, NCCL_SUM, comm, g->stream);
    case ALL_GATHER:
      return CALL(ncclAllGather, o.input, o.output, share, type, comm, g->stream);
    case REDUCE_SCATTER:
      return CALL(ncclReduceScatter, o.input, o.output, share, type, NCCL_SUM, comm, g->stream);
    case BROADCAST:
      return CALL(ncclBroadcast, o.input, o.output, o.count, type, o.root, comm, g->stream);
    case REDUCE:
      return CALL(ncclReduce, o.input, o.output, o.count, type, NCCL_SUM, o.root, comm, g->stream);
    case RING:
      return exchange(&o, 1, type, g->stream);
    default:
      for (int distance = 0; distance < o.comm.ranks; distance++) exchange(&o, distance, type, g->stream);
  }
}
