/* What a caller hands to the writer thread, before it is spelt as a row. */
#ifndef NCCLTUNE_RECORD_H
#define NCCLTUNE_RECORD_H

#include <stdbool.h>
#include <stdint.h>
#include <time.h>

#include "nccl_tuner.h"

/* A communicator as one half of the plugin sees it. */
struct communicator {
  uint64_t id;
  bool has_id;        /* a tuner is told from NCCL 2.28 */
  int rank;           /* only the profiler is told */
  const char *digest; /* only the tuner has one; never freed */
  uint32_t nodes;
  uint32_t ranks;
};

enum half { TUNER, PROFILER };

/* Where one communicator's records come from and go. It never changes. */
struct source {
  struct communicator comm;
  enum half half;
  uint32_t context; /* tells apart the tuner's communicators within a process */
  struct recorder *recorder;
  struct ring *ring;
  struct logfile *rows;          /* calls_*.csv or timings_*.csv; or NULL */
  struct logfile *communication; /* comm_*.csv; or NULL */
  struct audit *audit;           /* of the profiler's timestamps */
};

/* More values of ncclFunc_t, which only the profiler meets. */
enum { SEND_RECV = 5, SEND, RECV, ALL_TO_ALL, SCATTER, GATHER, NUM_COLLECTIVES };

#define UNKNOWN (-1)

struct call_record {
  uint32_t offered; /* bit algorithm * NCCL_NUM_PROTOCOLS + protocol; cells count likewise */
  float predicted;  /* the cost of own_cell */
  uint32_t line;
  int32_t pipe_ops;
  int8_t reg_buff;
  int8_t own_cell;
  int8_t forced_cell;
  uint8_t channels;
};

/* Why an operation has no GPU time. */
enum untimed {
  TIMED,
  UNFINISHED,
  NOT_ASKED,
  AFTER_ALL_TO_ALL,
  AFTER_EMPTY_PART,
  AFTER_REPLAY,
  OUT_OF_ORDER,
  NUM_REASONS
};

#define NEVER UINT64_MAX

struct timing_record {
  uint64_t start_ns;    /* on the GPU's clock; or NEVER */
  uint64_t gpu_ns : 48; /* 0 if it was not seen to finish */
  uint64_t channels : 16;
  uint64_t sequence : 40;
  int64_t algorithm : 6;
  int64_t protocol : 6;
  int64_t datatype : 6;
  uint64_t untimed : 6;
};

struct record {
  const struct source *source;
  uint64_t time_ns;
  uint64_t bytes;
  int collective;
  uint32_t launch; /* of a timing: counts the communicator's kernels from 1 */
  union {
    struct call_record call;
    struct timing_record timing;
  };
};

static inline uint64_t clock_ns(clockid_t clock) {
  struct timespec t;
  clock_gettime(clock, &t);
  return (uint64_t)t.tv_sec * 1000000000 + (uint64_t)t.tv_nsec;
}

#endif
