#define _GNU_SOURCE
#include "ranges.h"

#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <sys/mman.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void *trees[2];

/* Ranges that overlap are equal, so a range of one byte finds the one that holds it. */
static int compare(const void *left, const void *right) {
  const struct range *a = left, *b = right;
  if (a->base + a->size <= b->base) return -1;
  return b->base + b->size <= a->base;
}

void range_add(enum range_kind kind, struct range range) {
  struct range *kept = zeroed(sizeof *kept);
  *kept = range;
  pthread_mutex_lock(&lock);
  tsearch(kept, &trees[kind], compare);
  pthread_mutex_unlock(&lock);
}

static struct range look_up(enum range_kind kind, const void *address, bool remove) {
  struct range key = {.base = (char *)address, .size = 1};
  pthread_mutex_lock(&lock);
  struct range **node = tfind(&key, &trees[kind], compare);
  struct range *kept = node ? *node : NULL;
  struct range found = kept ? *kept : (struct range){0};
  if (kept && remove) {
    tdelete(&key, &trees[kind], compare);
    free(kept);
  }
  pthread_mutex_unlock(&lock);
  return found;
}

struct range range_find(enum range_kind kind, const void *address) { return look_up(kind, address, false); }
struct range range_remove(enum range_kind kind, const void *address) { return look_up(kind, address, true); }

int allocate(void **base, size_t size, int gpu) {
  if (size == 0) size = 1;
  *base = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (*base == MAP_FAILED) return OUT_OF_MEMORY;
  madvise(*base, size, MADV_NOHUGEPAGE);
  range_add(ALLOCATION, (struct range){.base = *base, .size = size, .gpu = gpu});
  return SUCCESS;
}

/* The pages are unmapped, so that a use after free crashes. */
int release(void *base) {
  struct range range = range_remove(ALLOCATION, base);
  if (range.base) munmap(range.base, range.size);
  return SUCCESS;
}
