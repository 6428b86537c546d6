#define _GNU_SOURCE
#include "release.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdint.h>

/* NCCL's host code and its kernels for one GPU take many times as much. */
#define LEAST_NCCL_BYTES (4 << 20)

#define VERSION(minor, patch) (20000 + 100 * (minor) + (patch))

/* The program or library that holds an address. */
struct object {
  uintptr_t address;
  const char *name;
  size_t bytes;
};

static int find_object(struct dl_phdr_info *info, size_t size, void *wanted) {
  (void)size;
  struct object *object = wanted;
  size_t bytes = 0;
  bool holds = false;
  for (int i = 0; i < info->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &info->dlpi_phdr[i];
    if (segment->p_type != PT_LOAD) continue;
    bytes += segment->p_filesz;
    holds |= object->address - info->dlpi_addr - segment->p_vaddr < segment->p_memsz;
  }
  if (holds) *object = (struct object){object->address, info->dlpi_name, bytes};
  return holds;
}

/* Returns 0 if the object does not export ncclGetVersion. */
static int version_of(const struct object *object) {
  void *library = dlopen(*object->name ? object->name : NULL, RTLD_LAZY | RTLD_NOLOAD);
  if (!library) return 0;
  int version = 0;
  ncclResult_t (*get_version)(int *) = dlsym(library, "ncclGetVersion");
  if (get_version) get_version(&version);
  dlclose(library);
  return version;
}

struct release find_release(ncclDebugLogger_t log, bool old_interface) {
  struct object host = {.address = (uintptr_t)log};
  if (!log || !dl_iterate_phdr(find_object, &host)) return (struct release){0};
  int oldest = version_of(&host);
  int newest = oldest;
  if (oldest == 0) {
    if (host.bytes < LEAST_NCCL_BYTES) return (struct release){0};
    /* An NCCL that is linked in and hidden has the faults of every release that it could be. */
    newest = old_interface ? VERSION(27, 99) : INT_MAX;
  }
  bool has_allgatherv = newest >= VERSION(29, 2);
  bool before_mends = oldest < VERSION(32, 3);
  return (struct release){
      .is_nccl = true,
      .loses_broadcasts = has_allgatherv,
      /* Whatever NCCL_ALLGATHERV_ENABLE says, so that a recorded run decides as any other does. */
      .overruns_channels = has_allgatherv && before_mends,
      .miscounts_works = before_mends,
      .asks_twice = oldest >= VERSION(29, 2) && oldest < VERSION(29, 7),
      .ranks_its_offers = oldest >= VERSION(31, 0),
  };
}
