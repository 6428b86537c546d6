/* The library's own threads, and what keeps the host from feeling them. */
#ifndef NCCLTUNE_GUARDS_H
#define NCCLTUNE_GUARDS_H

#include <semaphore.h>
#include <stdbool.h>

/* Starts a thread that no signal of the host's can land on, and that never
 * ends. It does not keep the process alive once the host's own threads have
 * all ended. */
bool start_apart(void *(*work)(void *), void *argument);

/* Declares the calling thread, which must never end, to be the library's. */
void count_library_thread(void);

void block_all_signals(void);

/* Puts the calling thread to sleep for good. */
__attribute__((noreturn)) void park_thread(void);

/* A thread that does one piece of work at a time for a caller who waits. */
struct worker {
  sem_t asked;
  sem_t done;
  void (*work)(void *);
  void *argument;
};

bool worker_start(struct worker *w);
void worker_run(struct worker *w, void (*work)(void *), void *argument);

/* Lets the caller of worker_run go on, although the work will never finish. */
void worker_release_caller(struct worker *w);

#endif
