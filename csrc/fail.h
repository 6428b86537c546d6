/* How a program that is a client of NCCL gives up. The plugin never does. */
#ifndef NCCLTUNE_FAIL_H
#define NCCLTUNE_FAIL_H

#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

/* Each program defines it. */
extern const char program_name[];

/* Prints one whole line, and ends the process with status 1. Exit handlers are skipped: CUDA's
 * would wait for kernels that never end. */
static inline _Noreturn __attribute__((format(printf, 1, 2))) void fail(const char *format, ...) {
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  fflush(NULL);
  dprintf(STDERR_FILENO, "%s: %s\n", program_name, text);
  _exit(1);
}

#endif
