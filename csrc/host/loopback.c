/* Preloaded into the tests' Slurm, which listens on the address of the host's name: every name is loopback. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <netdb.h>

int getaddrinfo(const char *name, const char *service, const struct addrinfo *hints, struct addrinfo **result) {
  (void)name;
  __typeof__(getaddrinfo) *real = (__typeof__(getaddrinfo) *)dlsym(RTLD_NEXT, "getaddrinfo");
  return real("127.0.0.1", service, hints, result);
}
