/* A bounded queue from any number of threads to one. A producer never waits:
 * it claims a position, fills the slot, and marks it ready. */
#ifndef NCCLTUNE_RING_H
#define NCCLTUNE_RING_H

#include "record.h"

/* 16 MiB, which at 200,000 calls a second outlasts a stall of over a second. */
#ifndef RING_SLOTS
#define RING_SLOTS (1 << 18)
#endif

struct slot {
  uint64_t ready; /* one more than the position that the record has */
  struct record record;
};
_Static_assert(sizeof(struct slot) == 64, "a slot is one cache line");

/* All zeros is empty. The two ends keep a cache line apart. */
struct ring {
  struct slot slots[RING_SLOTS];
  _Alignas(128) uint64_t head;
  _Alignas(128) uint64_t tail;
};

/* Returns false if the ring is full. Otherwise the caller fills the position's
 * record where it lies, and must then publish it. */
static inline bool ring_claim(struct ring *r, uint64_t *claimed) {
  uint64_t position = __atomic_load_n(&r->head, __ATOMIC_RELAXED);
  do {
    /* Signed, because a position that is out of date can be behind the tail. */
    if ((int64_t)(position - __atomic_load_n(&r->tail, __ATOMIC_ACQUIRE)) >= RING_SLOTS) return false;
  } while (!__atomic_compare_exchange_n(&r->head, &position, position + 1, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED));
  __builtin_prefetch(&r->slots[(position + 8) % RING_SLOTS], 1);
  *claimed = position;
  return true;
}

static inline struct record *ring_record(struct ring *r, uint64_t position) {
  return &r->slots[position % RING_SLOTS].record;
}

static inline void ring_publish(struct ring *r, uint64_t position) {
  __atomic_store_n(&r->slots[position % RING_SLOTS].ready, position + 1, __ATOMIC_RELEASE);
}

/* The rest is for the consumer. Every position below the head is claimed. */
static inline uint64_t ring_head(const struct ring *r) { return __atomic_load_n(&r->head, __ATOMIC_RELAXED); }

/* The record at a claimed position, or NULL while its producer is filling it. */
static inline const struct record *ring_at(const struct ring *r, uint64_t position) {
  const struct slot *slot = &r->slots[position % RING_SLOTS];
  return __atomic_load_n(&slot->ready, __ATOMIC_ACQUIRE) == position + 1 ? &slot->record : NULL;
}

/* Gives the slots below a position back to the producers. */
static inline void ring_release(struct ring *r, uint64_t position) {
  __atomic_store_n(&r->tail, position, __ATOMIC_RELEASE);
}

#endif
