/* Allocating, filling and copying. Another process's memory is imported as fresh pages:
 * NCCL's own buffers carry nothing here. */
#define _GNU_SOURCE
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "queue.h"
#include "ranges.h"

EXPORT int cudaMalloc(void **base, size_t size) {
  return size > (size_t)setting("memory") ? OUT_OF_MEMORY : allocate(base, size, current_gpu());
}
ALIAS(cudaMallocAsync, cudaMalloc)
ALIAS(cudaMallocFromPoolAsync, cudaMalloc)
ALIAS(cudaMallocManaged, cudaMalloc)

EXPORT int cudaHostAlloc(void **base, size_t size) { return allocate(base, size, HOST); }
ALIAS(cudaMallocHost, cudaHostAlloc)

EXPORT int cudaFree(void *base) { return release(base); }
ALIAS(cudaFreeHost, cudaFree)
ALIAS(cudaIpcCloseMemHandle, cudaFree)

static void release_later(void *base) { release(base); }

EXPORT int cudaFreeAsync(void *base, struct stream *stream) {
  submit(stream, (struct task){.kind = ACTION, .call = release_later, .argument = base});
  return SUCCESS;
}

EXPORT int cudaMemGetInfo(size_t *available, size_t *total) {
  *total = (size_t)setting("memory");
  *available = *total;
  return SUCCESS;
}

EXPORT int cudaHostGetDevicePointer(void **device, void *host) {
  *device = host;
  return SUCCESS;
}

EXPORT int cudaMemPoolCreate(void **pool) {
  static char the_pool;
  *pool = &the_pool;
  return SUCCESS;
}

struct ipc_handle {
  size_t size;
  char unused[56];
};

EXPORT int cudaIpcGetMemHandle(struct ipc_handle *handle, void *base) {
  *handle = (struct ipc_handle){.size = range_find(ALLOCATION, base).size};
  return SUCCESS;
}

EXPORT int cudaIpcOpenMemHandle(void **base, struct ipc_handle handle) { return cudaMalloc(base, handle.size); }

struct pointer_attributes {
  enum { UNREGISTERED, HOST_MEMORY, DEVICE_MEMORY } type;
  int gpu;
  void *on_device;
  void *on_host;
};

EXPORT int cudaPointerGetAttributes(struct pointer_attributes *attributes, void *address) {
  struct range range = range_find(ALLOCATION, address);
  *attributes = (struct pointer_attributes){UNREGISTERED, range.gpu, address, address};
  if (range.base) attributes->type = range.gpu == HOST ? HOST_MEMORY : DEVICE_MEMORY;
  return SUCCESS;
}

ACCEPT(cudaHostRegister)
ACCEPT(cudaHostUnregister)
ACCEPT(cudaMemPoolSetAttribute)
ACCEPT(cudaMemPoolDestroy)

/* Larger fills and copies do nothing, so that a sweep up to gigabytes stays quick. */
static bool is_carried(size_t size) { return size <= (size_t)setting("copy_limit"); }

struct fill {
  char *to;
  size_t size;
  int value;
};

static void fill(void *argument) {
  const struct fill *f = argument;
  size_t page = (size_t)getpagesize();
  bool can_drop_pages = f->value == 0 && (uintptr_t)f->to % page == 0 && range_find(ALLOCATION, f->to).base;
  size_t dropped = can_drop_pages ? f->size / page * page : 0;
  if (dropped) madvise(f->to, dropped, MADV_DONTNEED);
  if (is_carried(f->size - dropped)) memset(f->to + dropped, f->value, f->size - dropped);
}

EXPORT int cudaMemsetAsync(void *to, int value, size_t size, struct stream *stream) {
  struct fill f = {to, size, value};
  submit(stream, (struct task){.kind = ACTION, .call = fill, .argument = &f, .argument_bytes = sizeof f});
  return SUCCESS;
}

EXPORT int cudaMemset(void *to, int value, size_t size) {
  cudaMemsetAsync(to, value, size, NULL);
  return await_stream(NULL, FOR_EVER);
}

struct copy {
  void *to;
  const void *from; /* or NULL, for the bytes that follow */
  size_t size;
  char staged[];
};

static void copy(void *argument) {
  const struct copy *c = argument;
  memmove(c->to, c->from ? c->from : c->staged, c->size);
}

/* As in CUDA, ordinary host memory is read before the call returns, and written by then. */
EXPORT int cudaMemcpyAsync(void *to, const void *from, size_t size, int direction, struct stream *stream) {
  (void)direction;
  if (size == 0 || !is_carried(size)) return SUCCESS;
  bool captured = capture_of(stream);
  size_t staged = captured || range_find(ALLOCATION, from).base ? 0 : size;
  struct copy *c = zeroed(sizeof *c + staged);
  *c = (struct copy){to, staged ? NULL : from, size};
  memcpy(c->staged, from, staged);
  submit(stream, (struct task){.kind = ACTION, .call = copy, .argument = c, .argument_bytes = sizeof *c + staged});
  free(c);
  return captured || range_find(ALLOCATION, to).base ? SUCCESS : await_stream(stream, FOR_EVER);
}

EXPORT int cudaMemcpy(void *to, const void *from, size_t size, int direction) {
  cudaMemcpyAsync(to, from, size, direction, NULL);
  return await_stream(NULL, FOR_EVER);
}

/* The driver's names, which the built-in benchmark calls. */
ALIAS(cuMemGetInfo_v2, cudaMemGetInfo)
ALIAS(cuMemAlloc_v2, cudaMalloc)

EXPORT int cuMemsetD8Async(void *to, unsigned char value, size_t size, struct stream *stream) {
  return cudaMemsetAsync(to, value, size, stream);
}

EXPORT int cuMemcpyHtoDAsync_v2(void *to, const void *from, size_t size, struct stream *stream) {
  return cudaMemcpyAsync(to, from, size, 0, stream);
}
ALIAS(cuMemcpyDtoHAsync_v2, cuMemcpyHtoDAsync_v2)
