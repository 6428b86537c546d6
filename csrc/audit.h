/* A recorded GPU time is right or absent. NCCL can hand the profiler another
 * operation's timestamps in two ways:
 *
 * - Its host miscounts a channel's works, and reads the wrong slot for the rest of the
 *   communicator's life. The error grows with each cause, and a channel has only 64 slots,
 *   so it cannot be undone. Every time from the first cause on is withheld.
 * - Its polling thread falls 64 works behind, and finds the slots overwritten.
 *
 * A communicator's kernels run one after another, so timestamps that overlap across
 * launches show either. The writer holds rows back for a moment, to compare them. */
#ifndef NCCLTUNE_AUDIT_H
#define NCCLTUNE_AUDIT_H

#include "record.h"

/* What is known of one communicator's timestamps. */
struct audit {
  bool checks_order;
  bool no_timestamps; /* they were not asked for */

  /* Atomic: the profiler's threads set them too. */
  bool may_replay;     /* uncounted, which is the only miscount that no event announces */
  uint32_t started;    /* the latest launch that a channel was seen to start */
  uint64_t miscounted; /* the first launch that is affected, and the reason; or 0 */

  /* The writer's own. */
  uint32_t latest_launch;
  uint64_t latest_end;  /* of that launch */
  uint64_t earlier_end; /* of those before it */
  uint64_t origin;      /* the first start that was written */
};

/* Withholds the times of a launch and of all later ones. Any thread may call it. */
void audit_miscount(struct audit *audit, uint32_t launch, enum untimed reason);

#define HELD_ROWS 1024

/* The rows that the writer holds back, of all communicators. All zeros is empty. */
struct held_rows {
  struct record records[HELD_ROWS];
  uint64_t since_ns[HELD_ROWS];
  uint64_t first, end;
};

/* There must be room, which audit_release() makes. */
void audit_hold(struct held_rows *held, const struct record *record, uint64_t now_ns);

/* Takes the oldest row, if it has been held for long enough or there is no room for another; or else NULL.
 * The row has its verdict, and its start counts from the communicator's first. */
const struct record *audit_release(struct held_rows *held, uint64_t now_ns);

/* A time at which every row has been held for long enough. */
#define AUDIT_ALL UINT64_MAX

#endif
