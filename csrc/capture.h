/* Before 2.32.3, NCCL counts a plain call twice if it is still queued behind graph replays when
 * a capture begins. Its profiler then waits for a kernel that never comes, and ncclCommDestroy
 * hangs. So a capture is made to wait for such calls, as if the job had synchronized first. */
#ifndef NCCLTUNE_CAPTURE_H
#define NCCLTUNE_CAPTURE_H

#include <stdbool.h>
#include <stdint.h>

/* One communicator's. All zeros is new. */
struct captures {
  bool any;     /* these three are the calling thread's */
  bool gave_up; /* on a call that never came */
  uint64_t plain_calls;

  bool capturing;     /* the latest call; atomic, like the rest */
  uint64_t launching; /* plain calls that have reached their launch */
  uint64_t launched;  /* and whose launch has ended */
};

/* The user has made a call. */
void capture_note_call(struct captures *c, bool captured);

/* A plain call has reached its launch. Returns false if it is counted twice after all. */
bool capture_note_launching(struct captures *c);

void capture_note_launched(struct captures *c);

#endif
