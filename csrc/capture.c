#include "capture.h"

#include <unistd.h>

#include "record.h"

/* The wait ends with the replays, so only a peer that in turn waits for this host makes it run out. */
#define PATIENCE_NS UINT64_C(120000000000)

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_ACQUIRE)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELEASE)

static void await_plain_kernels(struct captures *c) {
  uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
  while (LOAD(c->queued) > 0 && clock_ns(CLOCK_MONOTONIC) < deadline) usleep(50);
}

void capture_note_call(struct captures *c, bool captured) {
  bool begins_capture = captured && !LOAD(c->capturing);
  if (begins_capture && LOAD(c->any)) await_plain_kernels(c);
  if (begins_capture) STORE(c->queued, 0);
  if (captured) STORE(c->any, true);
  STORE(c->capturing, captured);
}

void capture_note_kernel(struct captures *c) {
  if (!LOAD(c->capturing)) __atomic_add_fetch(&c->queued, 1, __ATOMIC_ACQ_REL);
}

bool capture_note_posting(struct captures *c) {
  STORE(c->posting, true);
  return !LOAD(c->capturing);
}

void capture_note_group_end(struct captures *c) {
  if (__atomic_exchange_n(&c->posting, false, __ATOMIC_ACQ_REL)) __atomic_sub_fetch(&c->queued, 1, __ATOMIC_ACQ_REL);
}
