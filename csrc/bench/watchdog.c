/* A candidate that hangs should cost seconds, not the time limit of the whole launch. */
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "bench.h"

static const char *mark;

static void give_up(int signal) {
  (void)signal;
  close(open(mark, O_WRONLY | O_CREAT, 0666));
  _exit(3);
}

void start_watchdog(const char *folder) {
  mark = path_in(folder, "hung");
  signal(SIGALRM, give_up);
}

void set_watchdog(double seconds) { alarm((unsigned)seconds + 1); }
