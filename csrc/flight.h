/* Operations in flight: enqueued by one of NCCL's threads, timed channel by
 * channel on another, and recorded by whichever of them finishes last.
 *
 * They live in a fixed pool, and nothing here waits but flights_land(). A
 * flight_id names a slot and its generation, so the events of an operation that
 * was given up on are ignored, and never reach the slot's next tenant. */
#ifndef NCCLTUNE_FLIGHT_H
#define NCCLTUNE_FLIGHT_H

#include "record.h"

typedef uint64_t flight_id; /* below 2^56; 0 is none */

/* Makes the pool, once. Returns false if out of memory. */
bool flights_prepare(void);

/* What an operation waits for, once its enqueuing has ended. */
enum ending {
  ALL_CHANNELS, /* as many as the record names */
  OPEN_ENDED,   /* those; or, since there may be fewer or it names none, for its kernel to end */
  NO_CHANNELS,  /* nothing: their events were not asked for */
};

flight_id flight_start(const struct record *record, enum ending ending);

/* Adds a transfer to an operation whose enqueuing has not begun to end. Each
 * needs a flight_enqueued() of its own. */
bool flight_join(flight_id id, const struct record *transfer);

void flight_enqueued(flight_id id);

/* If this returns true, the other two must follow in order. */
bool flight_channel_start(flight_id id, uint64_t gpu_ns);
void flight_channel_end(flight_id id, uint64_t gpu_ns);
void flight_channel_stop(flight_id id);

/* Records what is still in flight from a source, without a time if it has none. */
void flights_land(const struct source *source);

#endif
