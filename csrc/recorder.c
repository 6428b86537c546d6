#define _GNU_SOURCE
#include "recorder.h"

#include <inttypes.h>
#include <linux/futex.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "audit.h"
#include "guards.h"
#include "log.h"

#ifndef MADV_WIPEONFORK
#define MADV_WIPEONFORK 18
#endif

#define MILLISECOND UINT64_C(1000000)
#define TICK_NS (20 * MILLISECOND)
#define PATIENCE_NS (10000 * MILLISECOND)

/* What a file may take beyond its rows: a header, and counts of dropped rows. */
#define FILE_ALLOWANCE 256

struct recorder {
  pid_t owner;
  struct ring *ring;
  uint64_t cap;
  uint32_t contexts; /* under the lock, like sources */
  int sources;

  /* Shared, and atomic. A flush takes a ticket, and waits until it is served. */
  struct logfile *files;
  ncclDebugLogger_t log; /* NULL while NCCL may be unloaded */
  uint32_t requested;
  uint32_t served;
  bool overflowed;
  bool stalled;
  bool exiting;
  bool warned;
  uint64_t taken; /* of the cap */

  uint64_t position; /* the writer's own */
  bool capped;
  struct held_rows held;
};

static struct recorder *current;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*sweeper)(bool exiting);

/* Futexes, since they take no lock that exit() in a signal handler could find held. */
static void await_change(uint32_t *word, uint32_t from, uint64_t most_ns) {
  struct timespec most = {(time_t)(most_ns / 1000000000), (long)(most_ns % 1000000000)};
  syscall(SYS_futex, word, FUTEX_WAIT_PRIVATE, from, &most, NULL, 0);
}

static void announce_change(uint32_t *word) { syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0); }

static void warn_once(struct recorder *r, const char *folder, const char *cause) {
  if (__atomic_exchange_n(&r->warned, true, __ATOMIC_RELAXED)) return;
  char text[800];
  snprintf(text, sizeof text, "rows of the recording in %.500s are being dropped: %s; the job is not affected", folder,
           cause);
  ncclDebugLogger_t log = __atomic_load_n(&r->log, __ATOMIC_ACQUIRE);
  if (log)
    log_line(log, NCCL_LOG_WARN, text);
  else
    dprintf(STDERR_FILENO, "nccltune: %s\n", text);
}

static void flush_file(struct recorder *r, struct logfile *f) {
  uint64_t unwritten = 0;
  int error = logfile_flush(f, &unwritten);
  __atomic_sub_fetch(&r->taken, unwritten, __ATOMIC_RELAXED);
  char text[128];
  if (error) warn_once(r, f->to.folder, strerror_r(error, text, sizeof text));
}

static void add_row(struct recorder *r, struct logfile *f, char *(*spell)(char *, const char *, const struct record *),
                    const struct record *record) {
  if (!r->capped) {
    char *row = f->buffer + f->used;
    size_t length = (size_t)(spell(row, f->to.cells, record) - row);
    r->capped = __atomic_add_fetch(&r->taken, length, __ATOMIC_RELAXED) > r->cap;
    if (!r->capped) f->used += length;
  }
  if (r->capped) {
    logfile_drop(f, 1);
    warn_once(r, f->to.folder, "this process has reached its size cap, which NCCL_TUNER_LOG_MAX_BYTES sets");
  } else if (logfile_is_full(f)) {
    flush_file(r, f);
  }
}

static bool is_communication(const struct source *s, int collective) {
  return s->communication && collective == ncclFuncAllReduce;
}

static void release_timings(struct recorder *r, uint64_t now_ns) {
  for (const struct record *record; (record = audit_release(&r->held, now_ns));)
    add_row(r, record->source->rows, spell_timing, record);
}

/* Writes all that was claimed before the call; the newest timings only if someone waits.
 * Returns false if it had to stop at a slot whose producer has been interrupted. */
static bool drain(struct recorder *r, uint64_t now_ns, bool awaited) {
  uint64_t end = ring_head(r->ring);
  for (const struct record *record; r->position < end && (record = ring_at(r->ring, r->position));) {
    const struct source *s = record->source;
    if (s->half == PROFILER) {
      audit_hold(&r->held, record, now_ns);
      release_timings(r, now_ns);
    } else if (s->rows) {
      add_row(r, s->rows, spell_call, record);
    }
    if (is_communication(s, record->collective)) add_row(r, s->communication, spell_communication, record);
    /* In batches, so that the tail stays in the producers' caches. */
    if (++r->position % 256 == 0) ring_release(r->ring, r->position);
  }
  ring_release(r->ring, r->position);
  release_timings(r, awaited ? AUDIT_ALL : now_ns);
  for (struct logfile *f = __atomic_load_n(&r->files, __ATOMIC_ACQUIRE); f; f = f->next) {
    flush_file(r, f);
    if (__atomic_load_n(&r->overflowed, __ATOMIC_RELAXED))
      warn_once(r, f->to.folder, "calls come faster than they can be written");
  }
  return r->position == end;
}

static void *write_for_ever(void *recorder) {
  struct recorder *r = recorder;
  pthread_setname_np(pthread_self(), "nccltune-write");
  for (uint64_t tick = 0;;) {
    uint32_t ticket = __atomic_load_n(&r->requested, __ATOMIC_ACQUIRE);
    /* The end of the process would cut a write short, so then it writes only while someone waits. */
    if (__atomic_load_n(&r->exiting, __ATOMIC_RELAXED) && ticket == __atomic_load_n(&r->served, __ATOMIC_RELAXED)) {
      await_change(&r->requested, ticket, PATIENCE_NS);
      continue;
    }
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now >= tick) {
      tick = now + TICK_NS;
      void (*sweep)(bool) = __atomic_load_n(&sweeper, __ATOMIC_ACQUIRE);
      if (sweep) sweep(false);
    }
    uint64_t start = r->position;
    bool awaited = ticket != __atomic_load_n(&r->served, __ATOMIC_RELAXED);
    bool complete = drain(r, now, awaited);
    if (complete && awaited) {
      __atomic_store_n(&r->stalled, false, __ATOMIC_RELAXED);
      __atomic_store_n(&r->served, ticket, __ATOMIC_RELEASE);
      announce_change(&r->served);
    }
    now = clock_ns(CLOCK_MONOTONIC);
    bool in_burst = r->position - start > RING_SLOTS / 16;
    if (now < tick && !in_burst) await_change(&r->requested, ticket, complete ? tick - now : MILLISECOND);
  }
  return NULL;
}

/* Returns false if the writer is stuck. Only the first caller waits to learn that. */
static bool flush(struct recorder *r) {
  uint32_t ticket = __atomic_add_fetch(&r->requested, 1, __ATOMIC_RELEASE);
  announce_change(&r->requested);
  for (uint64_t deadline = clock_ns(CLOCK_MONOTONIC) + PATIENCE_NS;;) {
    uint32_t served = __atomic_load_n(&r->served, __ATOMIC_ACQUIRE);
    if ((int32_t)(served - ticket) >= 0) return true;
    uint64_t now = clock_ns(CLOCK_MONOTONIC);
    if (now >= deadline || __atomic_load_n(&r->stalled, __ATOMIC_RELAXED)) break;
    await_change(&r->served, served, deadline - now);
  }
  __atomic_store_n(&r->stalled, true, __ATOMIC_RELAXED);
  const struct logfile *newest = __atomic_load_n(&r->files, __ATOMIC_ACQUIRE);
  if (newest) warn_once(r, newest->to.folder, "the disk does not answer");
  return false;
}

/* A destructor runs after the host's exit handlers, which may still call NCCL. */
__attribute__((destructor)) static void flush_at_exit(void) {
  struct recorder *r = __atomic_load_n(&current, __ATOMIC_ACQUIRE);
  if (!r || r->owner != getpid()) return;
  __atomic_store_n(&r->log, NULL, __ATOMIC_RELEASE);
  void (*sweep)(bool) = __atomic_load_n(&sweeper, __ATOMIC_ACQUIRE);
  if (sweep) sweep(true);
  __atomic_store_n(&r->exiting, true, __ATOMIC_RELAXED);
  flush(r);
}

/* A child has no writer, so its parent's rows stay unwritten there. It starts a
 * recorder of its own if it makes a communicator. */
static void forget_in_child(void) {
  static void *volatile parents; /* not a leak */
  if (current) parents = current;
  (void)parents;
  current = NULL;
  lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_in_child); }

static struct recorder *start(ncclDebugLogger_t log) {
  struct recorder *r = calloc(1, sizeof *r);
  if (!r) return NULL;
  r->owner = getpid();
  if (!size_cap(&r->cap))
    log_line(log, NCCL_LOG_WARN, "NCCL_TUNER_LOG_MAX_BYTES is not a size such as 500M or 4GiB, so the cap is 1GiB");
  /* Populated now and not shared with children, so that no call meets a page fault. */
  r->ring = mmap(NULL, sizeof *r->ring, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE, -1, 0);
  if (r->ring != MAP_FAILED) {
    madvise(r->ring, sizeof *r->ring, MADV_WIPEONFORK);
    if (start_apart(write_for_ever, r)) return r;
    munmap(r->ring, sizeof *r->ring);
  }
  free(r);
  return NULL;
}

static struct logfile *file_for(struct recorder *r, const struct destination *to) {
  struct logfile *f = r->files;
  /* A process keeps one file of its own in a folder, whatever else changes. */
  for (; f; f = f->next)
    if (f->to.header == to->header && strcmp(f->to.folder, to->folder) == 0 &&
        (!to->shared || (strcmp(f->to.name, to->name) == 0 && strcmp(f->to.cells, to->cells) == 0)))
      return f;
  if (!(f = logfile_new(to))) return NULL;
  f->next = r->files;
  __atomic_add_fetch(&r->taken, FILE_ALLOWANCE, __ATOMIC_RELAXED);
  __atomic_store_n(&r->files, f, __ATOMIC_RELEASE);
  return f;
}

static bool attach(struct source *s, ncclDebugLogger_t log) {
  if (!current) __atomic_store_n(&current, start(log), __ATOMIC_RELEASE);
  struct recorder *r = current;
  struct destination *to = r ? malloc(sizeof *to) : NULL;
  if (!to) return false;
  if (log) __atomic_store_n(&r->log, log, __ATOMIC_RELEASE);
  if (s->half == TUNER && communication_destination(to)) s->communication = file_for(r, to);
  if (rows_destination(s->half, to)) s->rows = file_for(r, to);
  free(to);
  if (!s->rows && !s->communication) return false;
  s->recorder = r, s->ring = r->ring;
  if (s->half == TUNER) s->context = r->contexts++;
  r->sources++;
  return true;
}

struct source *recorder_open(enum half half, struct communicator comm, ncclDebugLogger_t log) {
  if (!recording_is_on()) return NULL;
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  struct source *s = calloc(1, sizeof *s + sizeof(struct audit));
  if (s) *s = (struct source){.comm = comm, .half = half, .audit = (struct audit *)(s + 1)};
  pthread_mutex_lock(&lock);
  bool attached = s && attach(s, log);
  pthread_mutex_unlock(&lock);
  if (attached) return s;
  free(s);
  log_line(log, NCCL_LOG_WARN, "out of memory or threads: this communicator is not recorded");
  return NULL;
}

static void log_drops(struct recorder *r) {
  uint64_t dropped = 0;
  for (const struct logfile *f = r->files; f; f = f->next) dropped += __atomic_load_n(&f->dropped, __ATOMIC_RELAXED);
  char text[80];
  snprintf(text, sizeof text, "%" PRIu64 " rows of the recording were dropped", dropped);
  if (dropped) log_line(__atomic_load_n(&r->log, __ATOMIC_ACQUIRE), NCCL_LOG_INFO, text);
}

void recorder_close(struct source *source) {
  struct recorder *r = source->recorder;
  bool inherited = r->owner != getpid();
  if (inherited || flush(r)) free(source); /* or the writer may yet read it */
  if (inherited) return;
  pthread_mutex_lock(&lock);
  if (--r->sources == 0) {
    log_drops(r);
    __atomic_store_n(&r->log, NULL, __ATOMIC_RELEASE);
  }
  pthread_mutex_unlock(&lock);
}

void recorder_sweep_with(void (*sweep)(bool exiting)) { __atomic_store_n(&sweeper, sweep, __ATOMIC_RELEASE); }

void recorder_overflow(const struct source *s, int collective) {
  if (s->rows) logfile_drop(s->rows, 1);
  if (is_communication(s, collective)) logfile_drop(s->communication, 1);
  __atomic_store_n(&s->recorder->overflowed, true, __ATOMIC_RELAXED);
}
