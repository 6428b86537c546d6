#define _GNU_SOURCE
#include "api.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

struct api api;

const char program_name[] = "job";

void check(int result, const char *name) {
  if (result != 0 && !(result == NCCL_IN_PROGRESS && strncmp(name, "nccl", 4) == 0)) fail("%s gave %d", name, result);
}

static void open_library(const char *name) {
  if (!dlopen(name, RTLD_NOW | RTLD_GLOBAL)) fail("%s", dlerror());
}

static void *find(const char *name) {
  void *function = dlsym(RTLD_DEFAULT, name);
  if (!function) fail("no %s: start this with nccl-nogpu, or name CUDA's runtime in JOB_CUDART", name);
  return function;
}

void load_api(void) {
  if (getenv("JOB_CUDART")) open_library(getenv("JOB_CUDART"));
  open_library("libnccl.so.2");
#define FIND(name, ...) api.name = find(#name);
  EACH_FUNCTION(FIND)
}
