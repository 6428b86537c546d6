/* The host's simulated time. It passes when the host waits for a GPU, and when the
 * main program sleeps, so that how busy the real machine is changes no figure. */
#define _GNU_SOURCE
#include <errno.h>
#include <link.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "nogpu.h"

static uint64_t now = 1000000000;

uint64_t host_time(void) { return __atomic_load_n(&now, __ATOMIC_RELAXED); }

void host_waited_until(uint64_t ns) {
  uint64_t seen = host_time();
  while (seen < ns && !__atomic_compare_exchange_n(&now, &seen, ns, true, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) continue;
}

/* The main program is the first object, and the only one looked at. */
static int holds_address(struct dl_phdr_info *program, size_t size, void *address) {
  (void)size;
  return object_holds(program, address) ? 1 : -1;
}

#define CALLED_BY_MAIN_PROGRAM (dl_iterate_phdr(holds_address, __builtin_return_address(0)) == 1)

static uint64_t nanoseconds(const struct timespec *t) { return (uint64_t)t->tv_sec * 1000000000 + t->tv_nsec; }

void real_sleep(long microseconds) {
  struct timespec length = {microseconds / 1000000, microseconds % 1000000 * 1000};
  syscall(SYS_nanosleep, &length, NULL);
}

static int sleep_for(const struct timespec *length, struct timespec *left, bool simulated) {
  if (simulated) __atomic_add_fetch(&now, nanoseconds(length), __ATOMIC_RELAXED);
  /* Through libc, where a sleeping thread can be cancelled. */
  int error = clock_nanosleep(CLOCK_MONOTONIC, 0, length, left);
  if (error) errno = error;
  return error ? -1 : 0;
}

EXPORT int nanosleep(const struct timespec *length, struct timespec *left) {
  return sleep_for(length, left, CALLED_BY_MAIN_PROGRAM);
}

EXPORT int usleep(useconds_t microseconds) {
  struct timespec length = {microseconds / 1000000, microseconds % 1000000 * 1000};
  return sleep_for(&length, NULL, CALLED_BY_MAIN_PROGRAM);
}

/* std::chrono::steady_clock::now(), which nccl-tests times with. Libraries keep the real clock. */
EXPORT uint64_t _ZNSt6chrono3_V212steady_clock3nowEv(void) {
  if (CALLED_BY_MAIN_PROGRAM) return __atomic_add_fetch(&now, 1, __ATOMIC_RELAXED);
  struct timespec real;
  clock_gettime(CLOCK_MONOTONIC, &real);
  return nanoseconds(&real);
}
