#define _GNU_SOURCE
#include "api.h"

#include <dlfcn.h>
#include <stdlib.h>

struct api api;

const char program_name[] = "nccltune-bench";

void *allocate(size_t bytes) {
  void *memory = calloc(1, bytes + 1);
  if (!memory) fail("out of memory");
  return memory;
}

void check_cuda(CUresult result, const char *name) {
  if (result == 0) return;
  const char *text = NULL;
  api.cuGetErrorString(result, &text);
  fail("%s failed: %s", name, text ? text : "an unknown error");
}

void check_nccl(ncclResult_t result, const char *name) {
  if (result != ncclSuccess) fail("%s failed: %s", name, api.ncclGetErrorString(result));
}

static void *open_library(const char *path) {
  void *library = dlopen(path, RTLD_NOW | RTLD_GLOBAL);
  if (!library) fail("%s", dlerror());
  return library;
}

static void *find(void *library, const char *name) {
  void *function = dlsym(library, name);
  if (!function) fail("%s: the benchmark needs a driver for CUDA 11.4 and NCCL 2.21, or later ones", dlerror());
  return function;
}

#define FIND(name, ...) api.name = find(library, #name);

int open_driver(void) {
  void *library = open_library("libcuda.so.1");
  EACH_DRIVER_FUNCTION(FIND)
  int gpus;
  CUDA(cuInit, 0);
  CUDA(cuDeviceGetCount, &gpus);
  if (gpus == 0) fail("the driver finds no GPU");
  return gpus;
}

void open_nccl(const char *path) {
  void *library = open_library(path);
  EACH_NCCL_FUNCTION(FIND)
  FIND(ncclGetErrorString)
}
