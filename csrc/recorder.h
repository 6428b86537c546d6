/* Takes records from NCCL's threads to files. Callers only fill a ring; one
 * thread for the process spells the rows and does all the I/O. Whatever goes
 * wrong there costs rows, which are counted, and never the job. */
#ifndef NCCLTUNE_RECORDER_H
#define NCCLTUNE_RECORDER_H

#include "logfile.h"
#include "ring.h"

/* NULL if the variables ask for no recording, or none is possible. */
struct source *recorder_open(enum half half, struct communicator comm, ncclDebugLogger_t log);

/* Waits until the source's records are in their files, and frees it. A disk
 * that does not answer is given up on. */
void recorder_close(struct source *source);

/* Has the writer call sweep at every tick, and once more as the process exits. */
void recorder_sweep_with(void (*sweep)(bool exiting));

/* Counts a record as dropped because too many were waiting. */
void recorder_overflow(const struct source *source, int collective);

/* Where to put a record, which ring_publish() must follow; or NULL if it is
 * dropped. No lock, allocation or system call. */
static inline struct record *recorder_claim(const struct source *source, int collective, uint64_t *position) {
  if (ring_claim(source->ring, position)) return ring_record(source->ring, *position);
  recorder_overflow(source, collective);
  return NULL;
}

static inline void recorder_push(const struct record *record) {
  uint64_t position;
  struct record *place = recorder_claim(record->source, record->collective, &position);
  if (place) *place = *record, ring_publish(record->source->ring, position);
}

#endif
