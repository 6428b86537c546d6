/* The start of CUDA, at which a faulty node hangs or crashes. */
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "nogpu.h"

static void hang_on(const char *node) {
  while (strcmp(node, node_name()) == 0) pause();
}

static void crash_on(const char *node) {
  if (strcmp(node, node_name()) == 0) raise(SIGSEGV);
}

EXPORT int cuInit(unsigned flags) {
  (void)flags;
  each_setting("hang_at_start", hang_on);
  each_setting("crash_at_start", crash_on);
  return SUCCESS;
}
