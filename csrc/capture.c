#include "capture.h"

#include <unistd.h>

#include "record.h"

#define PATIENCE_NS UINT64_C(3000000000)

/* Some calls have no launch to show, such as a send to oneself in place. Giving up for good
 * means that they can delay a communicator only once. */
static void await_plain_calls(struct captures *c) {
  uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;
  while (!c->gave_up && __atomic_load_n(&c->launched, __ATOMIC_ACQUIRE) < c->plain_calls) {
    c->gave_up = clock_ns(CLOCK_MONOTONIC) > deadline;
    usleep(50);
  }
}

void capture_note_call(struct captures *c, bool captured) {
  if (!captured) {
    c->plain_calls++;
  } else if (c->any) {
    await_plain_calls(c);
  } else { /* with no graph yet, nothing is queued */
    c->any = true;
    c->plain_calls = __atomic_load_n(&c->launched, __ATOMIC_ACQUIRE);
  }
  __atomic_store_n(&c->capturing, captured, __ATOMIC_RELAXED);
}

bool capture_note_launching(struct captures *c) {
  __atomic_add_fetch(&c->launching, 1, __ATOMIC_RELAXED);
  return !__atomic_load_n(&c->capturing, __ATOMIC_RELAXED);
}

void capture_note_launched(struct captures *c) {
  __atomic_store_n(&c->launched, __atomic_load_n(&c->launching, __ATOMIC_RELAXED), __ATOMIC_RELEASE);
}
