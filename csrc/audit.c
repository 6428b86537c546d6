#include "audit.h"

#include <stddef.h>

/* A thread that has fallen behind catches up in microseconds, once it runs again. */
#define HOLD_NS UINT64_C(200000000)
#define REASON_BITS 8

void audit_miscount(struct audit *a, uint32_t launch, enum untimed reason) {
  uint64_t found = (uint64_t)launch << REASON_BITS | reason;
  uint64_t known = __atomic_load_n(&a->miscounted, __ATOMIC_RELAXED);
  while (known == 0 || found < known)
    if (__atomic_compare_exchange_n(&a->miscounted, &known, found, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) return;
}

static uint64_t end_of(const struct record *r) { return r->timing.start_ns + r->timing.gpu_ns; }
static uint64_t later(uint64_t a, uint64_t b) { return a > b ? a : b; }

static void distrust(struct record *r) { r->timing.untimed = OUT_OF_ORDER; }

static void note_disorder(struct record *later_row) {
  struct audit *a = later_row->source->audit;
  distrust(later_row);
  if (__atomic_load_n(&a->may_replay, __ATOMIC_RELAXED)) audit_miscount(a, later_row->launch, AFTER_REPLAY);
}

/* There is no telling which of two rows has the other's timestamps, so both lose their times. */
static void compare_with_held(struct held_rows *held, struct record *r) {
  for (uint64_t i = held->first; i < held->end; i++) {
    struct record *other = &held->records[i % HELD_ROWS];
    if (other->source != r->source || other->launch == r->launch || other->timing.start_ns == NEVER) continue;
    struct record *first = other->launch < r->launch ? other : r;
    struct record *second = first == r ? other : r;
    if (end_of(first) <= second->timing.start_ns) continue;
    distrust(first);
    note_disorder(second);
  }
}

static void check_order(struct held_rows *held, struct record *r) {
  struct audit *a = r->source->audit;
  if (r->timing.start_ns == 0) { /* a slot that no kernel has written */
    r->timing.start_ns = NEVER;
    note_disorder(r);
    return;
  }
  if (r->launch < a->latest_launch) {
    compare_with_held(held, r);
    a->earlier_end = later(a->earlier_end, end_of(r));
    return;
  }
  if (r->launch > a->latest_launch) {
    a->earlier_end = later(a->earlier_end, a->latest_end);
    a->latest_launch = r->launch;
  }
  a->latest_end = later(a->latest_end, end_of(r));
  if (r->timing.start_ns < a->earlier_end) {
    note_disorder(r);
    compare_with_held(held, r);
  }
}

static enum untimed miscount_of(const struct record *r) {
  uint64_t miscounted = __atomic_load_n(&r->source->audit->miscounted, __ATOMIC_RELAXED);
  return r->launch >= miscounted >> REASON_BITS ? (uint8_t)miscounted : TIMED;
}

void audit_hold(struct held_rows *held, const struct record *record, uint64_t now_ns) {
  struct record r = *record;
  /* Timestamps that are known to be wrong say nothing about the others. */
  if (miscount_of(&r)) r.timing.start_ns = NEVER;
  if (r.source->audit->checks_order && r.timing.start_ns != NEVER) check_order(held, &r);
  held->records[held->end % HELD_ROWS] = r;
  held->since_ns[held->end % HELD_ROWS] = now_ns;
  held->end++;
}

static enum untimed verdict(const struct record *r) {
  if (r->source->audit->no_timestamps) return NOT_ASKED;
  enum untimed miscount = miscount_of(r);
  if (miscount) return miscount;
  if (r->timing.untimed) return r->timing.untimed;
  return r->timing.gpu_ns ? TIMED : UNFINISHED;
}

const struct record *audit_release(struct held_rows *held, uint64_t now_ns) {
  uint64_t count = held->end - held->first;
  if (count == 0 || (count < HELD_ROWS && now_ns < held->since_ns[held->first % HELD_ROWS] + HOLD_NS)) return NULL;
  struct record *r = &held->records[held->first++ % HELD_ROWS];
  r->timing.untimed = verdict(r);
  if (r->timing.untimed == TIMED) {
    struct audit *a = r->source->audit;
    if (a->origin == 0) a->origin = r->timing.start_ns;
    r->timing.start_ns -= a->origin;
  }
  return r;
}
