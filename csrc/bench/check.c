/* Checks a call's results on the host, since the benchmark has no kernel of its own.
 *
 * Every value and every sum is a whole number up to 7, which each datatype holds exactly, so the
 * order of summing does not matter. A buffer of up to 1 MiB is checked whole. Of a larger one,
 * 1 MiB is checked in 64 windows, so that every channel's part has some. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include "bench.h"

#define CHECKED_BYTES (1 << 20)
#define WINDOWS 64
#define LARGEST 7

static uint64_t encode(int datatype, unsigned value) {
  /* Of NCCL's floating-point types: half, float, double, bfloat16, e4m3 and e5m2. */
  static const struct {
    int exponent_bits, fraction_bits;
  } formats[] = {[6] = {5, 10}, {8, 23}, {11, 52}, {8, 7}, {4, 3}, {5, 2}};
  int fraction_bits = formats[datatype].fraction_bits;
  if (fraction_bits == 0 || value == 0) return value;
  int power = 31 - __builtin_clz(value);
  uint64_t exponent = (UINT64_C(1) << (formats[datatype].exponent_bits - 1)) - 1 + (uint64_t)power;
  uint64_t fraction = (uint64_t)(value - (1u << power)) << (fraction_bits - power);
  return exponent << fraction_bits | fraction;
}

static uint32_t scramble(size_t rank, size_t block, size_t index) {
  return (uint32_t)(((rank * 1000003 + block) * 1000000007 + index) * UINT64_C(0x9e3779b97f4a7c15) >> 32);
}

static unsigned copied_value(size_t rank, size_t block, size_t index) {
  return 1 + scramble(rank, block, index) % LARGEST;
}

/* So many ranks put in a 1, and the others 0. */
static unsigned sum_value(size_t ranks, size_t block, size_t index) {
  return 1 + scramble(0, block, index) % (uint32_t)(ranks < LARGEST ? ranks : LARGEST);
}

static bool sums(const struct call *c) {
  return c->collective == ALL_REDUCE || c->collective == REDUCE || c->collective == REDUCE_SCATTER;
}

static unsigned input_value(const struct team *g, const struct call *c, size_t block, size_t index) {
  size_t rank = (size_t)g->rank;
  size_t ranks = (size_t)g->ranks;
  if (!sums(c)) return copied_value(rank, block, index);
  return ((uint32_t)rank + scramble(1, block, index) / 2) % (uint32_t)ranks < sum_value(ranks, block, index);
}

static unsigned output_value(const struct team *g, const struct call *c, size_t block, size_t index) {
  size_t rank = (size_t)g->rank;
  size_t ranks = (size_t)g->ranks;
  switch (c->collective) {
    case BROADCAST:
      return copied_value(0, 0, index);
    case ALL_GATHER:
      return copied_value(block, 0, index);
    case SEND_RECEIVE:
      return copied_value((rank + ranks - 1) % ranks, 0, index);
    case ALL_TO_ALL:
      return copied_value(block, rank, index);
    default:
      return sum_value(ranks, c->collective == REDUCE_SCATTER ? rank : 0, index);
  }
}

/* The same windows lie in every block. The first begins it, and the last ends it. */
struct windows {
  size_t count, length;
  size_t last_start;
};

static struct windows windows_of(const struct call *c) {
  size_t budget = CHECKED_BYTES / c->element_bytes / c->most_blocks + 2;
  if (c->count <= budget) return (struct windows){1, c->count, 0};
  size_t count = c->most_blocks < WINDOWS / 2 ? WINDOWS / c->most_blocks : 2;
  return (struct windows){count, budget / count, c->count - budget / count};
}

static size_t window_start(struct windows w, size_t i) { return i == 0 ? 0 : w.last_start * i / (w.count - 1); }

/* The values of one window of the input or of the output, into a buffer with 8 bytes to spare. */
static void make_values(const struct team *g, const struct call *c, bool of_output, size_t block, size_t start,
                        size_t length, char *values) {
  uint64_t codes[LARGEST + 1];
  for (unsigned value = 0; value <= LARGEST; value++) codes[value] = encode(c->datatype, value);
  for (size_t i = 0; i < length; i++) {
    unsigned value = of_output ? output_value(g, c, block, start + i) : input_value(g, c, block, start + i);
    memcpy(values + i * c->element_bytes, &codes[value], sizeof *codes);
  }
}

static size_t count_differences(const char *a, const char *b, size_t length, size_t element_bytes) {
  if (memcmp(a, b, length * element_bytes) == 0) return 0;
  size_t count = 0;
  for (size_t i = 0; i < length; i++) count += memcmp(a + i * element_bytes, b + i * element_bytes, element_bytes) != 0;
  return count;
}

/* Writes the inputs, or compares the outputs and returns the number that are wrong. */
static size_t visit(const struct bench *b, const struct call *c, bool outputs) {
  struct windows w = windows_of(c);
  size_t bytes = w.length * c->element_bytes;
  size_t blocks = outputs ? c->output_blocks : c->input_blocks;
  char *values = allocate(bytes + sizeof(uint64_t));
  char *found = allocate(bytes);
  size_t wrong = 0;
  for (size_t n = 0; n < blocks * w.count; n++) {
    size_t block = n / w.count;
    size_t start = window_start(w, n % w.count);
    size_t offset = (block * c->count + start) * c->element_bytes;
    make_values(&b->group, c, outputs, block, start, w.length, values);
    if (outputs)
      CUDA(cuMemcpyDtoHAsync_v2, found, c->output + offset, bytes, b->stream);
    else
      CUDA(cuMemcpyHtoDAsync_v2, c->input + offset, values, bytes, b->stream);
    CUDA(cuStreamSynchronize, b->stream);
    if (outputs) wrong += count_differences(values, found, w.length, c->element_bytes);
  }
  free(found);
  free(values);
  return wrong;
}

/* Whole pages, which costs a GPU nothing more. */
static void clear(const struct bench *b, size_t bytes) {
  size_t length = (bytes + PAGE_BYTES - 1) / PAGE_BYTES * PAGE_BYTES;
  CUDA(cuMemsetD8Async, b->input, 0, length, b->stream);
  CUDA(cuMemsetD8Async, b->output, 0, length, b->stream);
}

/* The buffers are zero before and after, so that sums in place cannot grow over the timed calls. */
size_t check_results(const struct bench *b, const struct step *step) {
  struct call c = lay_out(b, step, 0);
  bool exchanges = c.collective == SEND_RECEIVE || c.collective == ALL_TO_ALL;
  if (exchanges && step->in_place) return 0; /* NCCL promises nothing there */
  visit(b, &c, false);
  enqueue(b, &c);
  size_t wrong = c.collective == REDUCE && b->group.rank != 0 ? 0 : visit(b, &c, true);
  clear(b, step->bytes);
  return wrong;
}
