/* Before 2.32.3, NCCL counts a plain call twice if it is still queued behind graph replays when
 * a capture begins. Its profiler then waits for a kernel that never comes, and ncclCommDestroy
 * hangs. So a capture is made to wait for such calls, as if the job had synchronized first.
 *
 * A kernel of plain calls is queued from its launch until NCCL has posted it, which ends its group. */
#ifndef NCCLTUNE_CAPTURE_H
#define NCCLTUNE_CAPTURE_H

#include <stdbool.h>
#include <stdint.h>

/* One communicator's. All zeros is new, and every field is atomic. */
struct captures {
  bool any;
  bool capturing; /* the latest call */
  bool posting;   /* the group that is under way is of plain calls */
  int64_t queued; /* kernels of plain calls */
};

/* The user has made a call. */
void capture_note_call(struct captures *c, bool captured);

/* NCCL has launched a kernel of the latest calls. */
void capture_note_kernel(struct captures *c);

/* NCCL is posting a plain call. Returns false if it is counted twice after all. */
bool capture_note_posting(struct captures *c);

void capture_note_group_end(struct captures *c);

#endif
