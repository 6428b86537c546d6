#define _GNU_SOURCE
#include "guards.h"

#include <pthread.h>
#include <signal.h>
#include <sys/resource.h>
#include <unistd.h>

static pid_t loader;
static struct sigaction host_actions[NSIG];
static bool have_action[NSIG];
static sigset_t host_mask;
static struct rlimit host_file_limit;

static void block_signals_saving(sigset_t *old) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, old);
}

void block_all_signals(void) { block_signals_saving(NULL); }

/* Go starts from a constructor of its own, which the linker puts between these
 * two. It installs its signal handlers there, and starts a thread that inherits
 * the signal mask. */
__attribute__((constructor(101))) static void before_go(void) {
  loader = getpid();
  getrlimit(RLIMIT_NOFILE, &host_file_limit);
  block_signals_saving(&host_mask);
  for (int s = 1; s < NSIG; s++) have_action[s] = sigaction(s, NULL, &host_actions[s]) == 0;
}

__attribute__((constructor)) static void after_go(void) {
  for (int s = 1; s < NSIG; s++) {
    /* Setting an action can discard a pending signal, so only changed ones are set. */
    struct sigaction now;
    if (have_action[s] && sigaction(s, NULL, &now) == 0 &&
        (now.sa_sigaction != host_actions[s].sa_sigaction || now.sa_flags != host_actions[s].sa_flags))
      sigaction(s, &host_actions[s], NULL);
  }
  pthread_sigmask(SIG_SETMASK, &host_mask, NULL);
}

void restore_file_limit(void) {
  struct rlimit now;
  /* Go sets one below the hard limit; any other value is the host's own doing. */
  if (getrlimit(RLIMIT_NOFILE, &now) == 0 && now.rlim_max == host_file_limit.rlim_max &&
      now.rlim_cur == now.rlim_max - 1)
    setrlimit(RLIMIT_NOFILE, &host_file_limit);
}

bool in_forked_child(void) { return getpid() != loader; }

static bool start_masked(pthread_t *thread, void *(*work)(void *), void *argument) {
  sigset_t old;
  block_signals_saving(&old);
  bool started = pthread_create(thread, NULL, work, argument) == 0;
  pthread_sigmask(SIG_SETMASK, &old, NULL);
  return started;
}

bool run_apart(void *(*work)(void *), void *argument) {
  pthread_t thread;
  if (in_forked_child() || !start_masked(&thread, work, argument)) return false;
  pthread_join(thread, NULL);
  return true;
}

bool start_apart(void *(*work)(void *), void *argument) {
  pthread_t thread;
  if (!start_masked(&thread, work, argument)) return false;
  pthread_detach(thread);
  return true;
}
