/* libnccl holds a private copy of CUDA's runtime, which preloading cannot replace.
 * So each of its functions is made to jump here, in this process's memory only. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "nogpu.h"

static uintptr_t load_address;

uintptr_t nccl_load_address(void) { return __atomic_load_n(&load_address, __ATOMIC_ACQUIRE); }

bool object_holds(const struct dl_phdr_info *object, const void *address) {
  for (int i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    uintptr_t offset = (uintptr_t)address - object->dlpi_addr - segment->p_vaddr;
    if (segment->p_type == PT_LOAD && offset < segment->p_memsz) return true;
  }
  return false;
}

void *entry_point(const char *name) {
  void *self = dlopen("libnvidia-ml.so.1", RTLD_NOW | RTLD_NOLOAD);
  return self ? dlsym(self, name) : NULL;
}

static int refuse(const char *name) {
  fprintf(stderr, "nccl-nogpu: %s has no stand-in\n", name);
  return NOT_SUPPORTED;
}

/* Takes the place of the proxy's sending and receiving. No kernel feeds them, so each transfer ends at once. */
EXPORT int nogpu_end_transfer(void *proxy, char *transfer) {
  (void)proxy;
  const int idle = 0; /* ncclProxyOpNone */
  memcpy(transfer + setting("ncclProxyArgs.state"), &idle, sizeof idle);
  return SUCCESS;
}

/* x86-64's "movabs $argument, %rdi; movabs $target, %r11; jmp *%r11". */
struct __attribute__((packed)) detour {
  uint8_t set_argument[2];
  const char *argument;
  struct __attribute__((packed)) jump {
    uint8_t set_target[2];
    void *target;
    uint8_t go[3];
  } jump;
};

static void overwrite(uintptr_t address, const void *code, size_t size) {
  uintptr_t page = address & -(uintptr_t)getpagesize();
  size_t length = address + size - page;
  if (mprotect((void *)page, length, PROT_READ | PROT_WRITE | PROT_EXEC) != 0) die("cannot patch libnccl: %m");
  memcpy((void *)address, code, size);
  mprotect((void *)page, length, PROT_READ | PROT_EXEC);
}

/* A line is a function's offset in libnccl, and the name of what replaces it. */
static void redirect(const char *line) {
  uintptr_t offset;
  int name_at;
  if (sscanf(line, "%lx %n", &offset, &name_at) != 1) die("bad redirection: %s", line);
  const char *name = line + name_at;
  void *target = entry_point(name);
  struct detour code = {{0x48, 0xbf}, name, {{0x49, 0xbb}, target ? target : (void *)refuse, {0x41, 0xff, 0xe3}}};
  if (target)
    overwrite(load_address + offset, &code.jump, sizeof code.jump);
  else
    overwrite(load_address + offset, &code, sizeof code);
}

static int find_nccl(struct dl_phdr_info *object, size_t size, void *found) {
  (void)size;
  if (!strstr(object->dlpi_name, "/libnccl.so")) return 0;
  *(struct dl_phdr_info *)found = *object;
  return 1;
}

/* Constructors run one at a time, so this needs no lock. */
static void redirect_if_nccl(const void *caller) {
  struct dl_phdr_info nccl;
  if (nccl_load_address() || !dl_iterate_phdr(find_nccl, &nccl) || !object_holds(&nccl, caller)) return;
  __atomic_store_n(&load_address, nccl.dlpi_addr, __ATOMIC_RELEASE);
  const char *expected = setting_text("library");
  struct stat loaded, named;
  if (stat(nccl.dlpi_name, &loaded) != 0 || stat(expected, &named) != 0 || loaded.st_ino != named.st_ino)
    die("this process loaded %s, not %s: give --nccl the job's own NCCL", nccl.dlpi_name, expected);
  /* It must not be unloaded, and come back unpatched. */
  dlopen(nccl.dlpi_name, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
  each_setting("redirect", redirect);
}

/* libnccl's constructors call this, however late it is loaded, and before any of its API can run.
 * Replacing dlopen instead would change where the caller's libraries are looked for. */
EXPORT int __cxa_atexit(void (*handler)(void *), void *argument, void *library) {
  redirect_if_nccl(library);
  int (*next)(void (*)(void *), void *, void *) = dlsym(RTLD_NEXT, "__cxa_atexit");
  return next(handler, argument, library);
}

EXPORT int cudaGetDriverEntryPoint(const char *name, void **function, uint64_t flags, int *not_found) {
  (void)flags;
  *function = entry_point(name);
  if (not_found) *not_found = !*function;
  return SUCCESS;
}

/* CUDA 11's has no status. */
EXPORT int nogpu_get_driver_entry_point_v11(const char *name, void **function) {
  return cudaGetDriverEntryPoint(name, function, 0, NULL);
}

EXPORT int cudaGetDriverEntryPointByVersion(const char *name, void **function, unsigned version, uint64_t flags,
                                            int *not_found) {
  (void)version;
  return cudaGetDriverEntryPoint(name, function, flags, not_found);
}
