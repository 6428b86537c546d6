/* Keeps the Go runtime from being felt by the process that it is loaded into. */
#ifndef NCCLTUNE_GO_RUNTIME_H
#define NCCLTUNE_GO_RUNTIME_H

#include <stdbool.h>

/* The only way into Go, for one caller at a time. It starts the runtime if need
 * be, runs work on a thread of its own, and waits for it. If that thread cannot
 * be started, or Go has failed, the work is not done. */
void run_in_go(void (*work)(void *), void *argument);

/* Whether Go has been refused a thread or memory, which it cannot recover from.
 * Its last work may still be running, so that argument must be neither read nor freed. */
bool go_has_failed(void);

/* Undoes Go's raising of the soft limit on open files. */
void restore_file_limit(void);

#endif
