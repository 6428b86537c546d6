/* Keeps the Go runtime from being felt by the process that it is loaded into. */
#ifndef NCCLTUNE_GUARDS_H
#define NCCLTUNE_GUARDS_H

#include <stdbool.h>

/* Whether this process is a fork of the one that loaded the library. It has
 * none of the library's threads, and any lock may be held for ever. */
bool in_forked_child(void);

/* Runs work on a short-lived thread with every signal blocked, and waits for
 * it. This is the only way into Go, which leaves a signal stack and a changed
 * mask on any thread that calls it. Returns false if work did not run. */
bool run_apart(void *(*work)(void *), void *argument);

/* Starts a thread that no signal of the host's can land on, and that is never
 * joined. It must stay out of Go. */
bool start_apart(void *(*work)(void *), void *argument);

void block_all_signals(void);

/* Undoes Go's raising of the soft limit on open files. */
void restore_file_limit(void);

#endif
