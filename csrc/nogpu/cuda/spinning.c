/* NCCL waits by spinning, which starves the other ranks where there are fewer cores than ranks. */
#define _GNU_SOURCE
#include <errno.h>
#include <poll.h>
#include <sched.h>
#include <sys/socket.h>

#include "nogpu.h"

EXPORT int sched_yield(void) {
  real_sleep(20);
  return 0;
}

EXPORT ssize_t recv(int socket, void *data, size_t size, int flags) {
  static __thread int misses;
  ssize_t received = recvfrom(socket, data, size, flags, NULL, NULL);
  misses = received < 0 && errno == EAGAIN ? misses + 1 : 0;
  if (misses > 2 && nccl_load_address()) {
    poll(&(struct pollfd){.fd = socket, .events = POLLIN}, 1, 1);
    errno = EAGAIN;
  }
  return received;
}
