#define _GNU_SOURCE
#include "guards.h"

#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

/* Atomic. A thread adds itself and never ends, so this is never more than the truth. */
static int library_threads;
static bool watching;

void count_library_thread(void) { __atomic_add_fetch(&library_threads, 1, __ATOMIC_SEQ_CST); }

static void block_signals_saving(sigset_t *old) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, old);
}

void block_all_signals(void) { block_signals_saving(NULL); }

void park_thread(void) {
  block_all_signals();
  for (;;) pause();
}

struct start {
  void *(*work)(void *);
  void *argument;
};

static void *run_counted(void *allocated) {
  struct start start = *(struct start *)allocated;
  free(allocated);
  count_library_thread();
  start.work(start.argument);
  park_thread();
}

static bool start_counted(void *(*work)(void *), void *argument) {
  struct start *start = malloc(sizeof *start);
  if (!start) return false;
  *start = (struct start){work, argument};
  pthread_t thread;
  sigset_t old;
  block_signals_saving(&old);
  bool started = pthread_create(&thread, NULL, run_counted, start) == 0;
  pthread_sigmask(SIG_SETMASK, &old, NULL);
  if (started)
    pthread_detach(thread);
  else
    free(start);
  return started;
}

/* A main thread that has called pthread_exit is a zombie, and still counts as a thread. */
static bool host_has_ended(void) {
  /* The link reads as long as the main thread lives, so a running job gets no further than this. */
  char target[1];
  if (readlink("/proc/self/exe", target, sizeof target) >= 0) return false;

  int ours = __atomic_load_n(&library_threads, __ATOMIC_SEQ_CST);
  FILE *status = fopen("/proc/self/status", "re");
  if (!status) return false;
  bool main_has_ended = false;
  int threads = 0;
  char line[256];
  while (fgets(line, sizeof line, status)) {
    if (strncmp(line, "State:\tZ", strlen("State:\tZ")) == 0) main_has_ended = true;
    if (strncmp(line, "Threads:", strlen("Threads:")) == 0) threads = atoi(line + strlen("Threads:"));
  }
  fclose(status);
  return main_has_ended && threads == ours + 1;
}

/* The C library calls exit(0) when the last thread ends. Ours never do, so this stands in for it. */
static void *exit_after_host(void *unused) {
  (void)unused;
  pthread_setname_np(pthread_self(), "nccltune-watch");
  while (!host_has_ended()) sleep(1);
  exit(0);
}

static void forget_threads_in_child(void) {
  library_threads = 0;
  watching = false;
}

static void watch_forks(void) { pthread_atfork(NULL, NULL, forget_threads_in_child); }

bool start_apart(void *(*work)(void *), void *argument) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, watch_forks);
  if (!start_counted(work, argument)) return false;
  bool was_watching = __atomic_exchange_n(&watching, true, __ATOMIC_RELAXED);
  if (!was_watching && !start_counted(exit_after_host, NULL)) __atomic_store_n(&watching, false, __ATOMIC_RELAXED);
  return true;
}

static void await(sem_t *semaphore) {
  while (sem_wait(semaphore) != 0) continue; /* a signal came first */
}

static void *serve(void *worker) {
  struct worker *w = worker;
  for (;;) {
    await(&w->asked);
    w->work(w->argument);
    sem_post(&w->done);
  }
  return NULL;
}

bool worker_start(struct worker *w) {
  sem_init(&w->asked, 0, 0);
  sem_init(&w->done, 0, 0);
  return start_apart(serve, w);
}

void worker_run(struct worker *w, void (*work)(void *), void *argument) {
  w->work = work;
  w->argument = argument;
  sem_post(&w->asked);
  await(&w->done);
}

void worker_release_caller(struct worker *w) { sem_post(&w->done); }
