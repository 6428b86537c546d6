#define _GNU_SOURCE
#include "flight.h"

#include <pthread.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "audit.h"
#include "recorder.h"

/* Many times what CUDA lets a host enqueue ahead of its GPUs. */
#ifndef POOL_SLOTS
#define POOL_SLOTS (1 << 15)
#endif
#define MAX_PROBES 16
#define QUIET_TICKS 2

enum phase { FREE, BUSY, FLYING };

/* All that threads must agree on changes in one compare-and-swap. A BUSY slot
 * belongs to the thread that made it so. */
union state {
  uint64_t word;
  struct {
    uint64_t generation : 24;
    uint64_t pins : 16;     /* events that have started and not stopped */
    uint64_t finished : 16; /* channels */
    uint64_t phase : 2;
    uint64_t open_ended : 1;
    uint64_t no_channels : 1;
    uint64_t enqueued : 1;
    uint64_t quiet : 2; /* ticks since the last event */
  };
};
#define MAX_COUNT 0xffff

struct flight {
  struct record record; /* written only while BUSY; the rest is atomic */
  const struct source *source;
  uint32_t launch;
  uint64_t channels;
  uint64_t sent, received;
  uint64_t first_start, last_end;
};

/* The states stand apart, so that a sweep reads little. */
static struct pool {
  uint64_t states[POOL_SLOTS];
  struct flight flights[POOL_SLOTS];
  uint64_t next;
  int64_t open_ended;
} *pool;

#define LOAD(place) __atomic_load_n(&(place), __ATOMIC_RELAXED)
#define STORE(place, value) __atomic_store_n(&(place), value, __ATOMIC_RELAXED)
#define ADD(place, value) __atomic_add_fetch(&(place), value, __ATOMIC_RELAXED)

static size_t slot_of(flight_id id) { return (id >> 24) % POOL_SLOTS; }
static flight_id id_of(size_t slot, union state s) { return (POOL_SLOTS + slot) << 24 | s.generation; }
static bool is_flying(flight_id id, union state s) { return s.phase == FLYING && id_of(slot_of(id), s) == id; }

static union state state_of(size_t slot) {
  return (union state){__atomic_load_n(&pool->states[slot], __ATOMIC_ACQUIRE)};
}

/* On failure, *from is the state as it has become. */
static bool change(size_t slot, union state *from, union state to) {
  return __atomic_compare_exchange_n(&pool->states[slot], &from->word, to.word, false, __ATOMIC_ACQ_REL,
                                     __ATOMIC_ACQUIRE);
}

static void set_state(size_t slot, union state s) { __atomic_store_n(&pool->states[slot], s.word, __ATOMIC_RELEASE); }

static bool has_all_channels(size_t slot, union state s) {
  uint64_t channels = LOAD(pool->flights[slot].channels);
  return s.no_channels || (channels > 0 && s.finished >= channels);
}

static void emit(size_t slot, union state s) {
  struct flight *f = &pool->flights[slot];
  struct record r = f->record;
  uint64_t start = LOAD(f->first_start), end = LOAD(f->last_end), sent = LOAD(f->sent), received = LOAD(f->received);
  bool whole = s.pins == 0 && (s.open_ended || has_all_channels(slot, s));
  r.timing.gpu_ns = whole && end > start ? end - start : 0;
  r.timing.start_ns = start;
  if (s.no_channels) r.timing.channels = LOAD(f->channels);
  if (s.open_ended) {
    r.timing.channels = s.finished;
    ADD(pool->open_ended, -1);
  }
  if (sent || received) {
    r.collective = !received ? SEND : !sent ? RECV : SEND_RECV;
    r.bytes = sent > received ? sent : received;
  }
  recorder_push(&r);
}

/* Takes a slot, and records its operation as the state `final` has it. */
static bool take(size_t slot, union state *from, union state final) {
  if (!change(slot, from, (union state){.generation = final.generation, .phase = BUSY})) return false;
  if (final.phase == FLYING) emit(slot, final);
  return true;
}

static bool land(size_t slot, union state *from, union state final) {
  if (!take(slot, from, final)) return false;
  set_state(slot, (union state){.generation = final.generation, .phase = FREE});
  return true;
}

static void add_transfer(struct flight *f, const struct record *r) {
  ADD(f->channels, r->timing.channels);
  if (r->collective == SEND) ADD(f->sent, r->bytes);
  if (r->collective == RECV) ADD(f->received, r->bytes);
}

flight_id flight_start(const struct record *record, enum ending ending) {
  for (int probe = 0; probe < MAX_PROBES; probe++) {
    size_t slot = ADD(pool->next, 1) % POOL_SLOTS;
    union state s = state_of(slot);
    /* What is still here after a whole lap of the pool is a straggler. */
    if (s.phase == BUSY || s.pins || !take(slot, &s, s)) continue;
    struct flight *f = &pool->flights[slot];
    f->record = *record;
    STORE(f->source, record->source);
    STORE(f->launch, record->launch);
    STORE(f->channels, 0), STORE(f->sent, 0), STORE(f->received, 0);
    STORE(f->first_start, NEVER), STORE(f->last_end, 0);
    add_transfer(f, record);
    s = (union state){.generation = s.generation + 1u, .pins = 1, .phase = FLYING};
    s.open_ended = ending == OPEN_ENDED;
    s.no_channels = ending == NO_CHANNELS;
    if (s.open_ended) ADD(pool->open_ended, 1);
    set_state(slot, s);
    return id_of(slot, s);
  }
  recorder_push(record);
  return 0;
}

static bool pin(flight_id id, bool while_enqueuing) {
  union state s = state_of(slot_of(id)), pinned;
  do {
    if (!is_flying(id, s) || s.pins == MAX_COUNT || (while_enqueuing && s.enqueued)) return false;
    pinned = s, pinned.pins++, pinned.quiet = 0;
  } while (!change(slot_of(id), &s, pinned));
  return true;
}

static void unpin(flight_id id, bool is_channel) {
  size_t slot = slot_of(id);
  for (union state s = state_of(slot); is_flying(id, s) && s.pins;) {
    union state next = s;
    next.pins--;
    if (!is_channel) next.enqueued = true;
    if (is_channel && next.finished < MAX_COUNT) next.finished++;
    if (next.pins == 0 && has_all_channels(slot, next) ? land(slot, &s, next) : change(slot, &s, next)) return;
  }
}

bool flight_join(flight_id id, const struct record *transfer) {
  if (!pin(id, true)) return false;
  add_transfer(&pool->flights[slot_of(id)], transfer);
  return true;
}

void flight_enqueued(flight_id id) { unpin(id, false); }

bool flight_channel_start(flight_id id, uint64_t gpu_ns) {
  if (!pin(id, false)) return false;
  const struct record *r = &pool->flights[slot_of(id)].record;
  if (LOAD(r->source->audit->started) < r->launch) STORE(r->source->audit->started, r->launch);
  uint64_t *first = &pool->flights[slot_of(id)].first_start, seen = LOAD(*first);
  while (gpu_ns < seen && !__atomic_compare_exchange_n(first, &seen, gpu_ns, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    continue;
  return true;
}

void flight_channel_end(flight_id id, uint64_t gpu_ns) {
  if (!is_flying(id, state_of(slot_of(id)))) return;
  uint64_t *last = &pool->flights[slot_of(id)].last_end, seen = LOAD(*last);
  while (gpu_ns > seen && !__atomic_compare_exchange_n(last, &seen, gpu_ns, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED))
    continue;
}

void flight_channel_stop(flight_id id) { unpin(id, true); }

/* A BUSY slot may be a record of this source on its way to the ring, which must
 * get there before the source is freed. */
void flights_land(const struct source *source) {
  for (size_t slot = 0; slot < POOL_SLOTS; slot++) {
    for (union state s; (s = state_of(slot)).phase != FREE && LOAD(pool->flights[slot].source) == source;)
      if (s.phase == BUSY || !land(slot, &s, s)) usleep(50);
  }
}

/* Quiet proves nothing in NCCL itself: a channel can still be waiting in an earlier call of its
 * group. There the kernel is known to have ended once the communicator's next has started. */
static bool may_have_ended(size_t slot, union state s) {
  if (!s.open_ended || s.pins > 0 || s.finished == 0) return false;
  /* The source outlives this, since closing it waits for the writer, which is what sweeps. */
  const struct flight *f = &pool->flights[slot];
  const struct audit *audit = LOAD(f->source)->audit;
  return !audit->checks_order || LOAD(audit->started) > LOAD(f->launch);
}

static void sweep(bool exiting) {
  if (!exiting && LOAD(pool->open_ended) == 0) return;
  for (size_t i = 0, oldest = LOAD(pool->next) + 1; i < POOL_SLOTS; i++) {
    size_t slot = (oldest + i) % POOL_SLOTS;
    union state s = state_of(slot), older = s;
    if (s.phase != FLYING || !(exiting || may_have_ended(slot, s))) continue;
    if (exiting || s.quiet == QUIET_TICKS)
      land(slot, &s, s);
    else
      older.quiet++, change(slot, &s, older);
  }
}

/* A child must not record its parent's operations again. */
static void empty_in_child(void) {
  if (madvise(pool, sizeof *pool, MADV_DONTNEED) != 0) memset(pool->states, 0, sizeof pool->states);
}

static void make_pool(void) {
  void *memory = mmap(NULL, sizeof *pool, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (memory == MAP_FAILED) return;
  pool = memory;
  pthread_atfork(NULL, NULL, empty_in_child);
  recorder_sweep_with(sweep);
}

bool flights_prepare(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, make_pool);
  return pool;
}
