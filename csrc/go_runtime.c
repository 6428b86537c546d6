/* Left alone, Go would start as the library loads, replace signal handlers, obey
 * the host's GODEBUG and GOMEMLIMIT, and abort the process if it is refused a
 * thread or memory. The linker's --wrap, which bridge.go asks for, sends its
 * calls of the C library to the __wrap_ functions here, which prevent all that. */
#define _GNU_SOURCE
#include "go_runtime.h"

#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <sys/resource.h>

#include "guards.h"

/* Tells Go's calls of the wrapped functions from those of the library's own C. */
static __thread enum { IN_C, IN_LOADER, IN_GO } thread_role;

static struct worker go_worker;
static bool go_has_a_thread; /* atomic, like the next */
static bool failed;
static struct rlimit host_file_limit;

/* Go's constructor is the one that the linker puts right before after_go, as
 * long as no other C file has a constructor without a priority. The loader's
 * call of it does nothing, and start_go calls it again. */
__attribute__((constructor(101))) static void before_go(void) { thread_role = IN_LOADER; }

static void after_go(int argc, const void *argv) {
  (void)argc;
  (void)argv;
  thread_role = IN_C;
}

typedef void (*constructor)(int argc, const void *argv);
__attribute__((section(".init_array"), used)) static constructor after_go_entry = after_go;

static constructor go_constructor(void) {
  volatile uintptr_t entry = (uintptr_t)&after_go_entry; /* hides the step out of bounds from the compiler */
  return *(constructor *)(entry - sizeof(constructor));
}

void restore_file_limit(void) {
  struct rlimit now;
  /* Go sets one below the hard limit; any other value is the host's own doing. */
  if (getrlimit(RLIMIT_NOFILE, &now) == 0 && now.rlim_max == host_file_limit.rlim_max &&
      now.rlim_cur == now.rlim_max - 1)
    setrlimit(RLIMIT_NOFILE, &host_file_limit);
}

/* Takes the place of Go's abort: the thread stops, and the host goes on without Go. */
static __attribute__((noreturn)) void give_up(void) {
  restore_file_limit();
  __atomic_store_n(&failed, true, __ATOMIC_RELEASE);
  worker_release_caller(&go_worker);
  park_thread();
}

/* Go reads its arguments, variables and auxiliary vector from one block, laid
 * out as the kernel lays out a new process's stack. */
static struct {
  const char *arguments[2];
  const char *variables[4];
  unsigned long auxiliary[6][2];
} go_process = {
    {"nccltune", NULL},
    {
        /* With one processor and no collector, Go starts few threads and runs nothing on them.
         * It must not: it leaves SIGCHLD and SIGPROF unblocked there, and a host's handler would
         * overrun a goroutine's stack. The price is that the garbage of reading rules stays. */
        "GOMAXPROCS=1",
        "GOGC=off",
        /* Preemption sends SIGURG, and following the cgroup's limit keeps its files open. */
        "GODEBUG=asyncpreemptoff=1,containermaxprocs=0,updatemaxprocs=0",
        NULL,
    },
    {{AT_PAGESZ}, {AT_HWCAP}, {AT_HWCAP2}, {AT_SYSINFO_EHDR}, {AT_RANDOM}, {AT_NULL}},
};

static void start_go(void *unused) {
  (void)unused;
  pthread_setname_np(pthread_self(), "nccltune-go");
  static uint64_t seed[2]; /* a copy, since Go overwrites it */
  __builtin_memcpy(seed, (const void *)getauxval(AT_RANDOM), sizeof seed);
  for (int i = 0; go_process.auxiliary[i][0] != AT_NULL; i++) {
    unsigned long type = go_process.auxiliary[i][0];
    go_process.auxiliary[i][1] = type == AT_RANDOM ? (uintptr_t)seed : getauxval(type);
  }
  getrlimit(RLIMIT_NOFILE, &host_file_limit);
  thread_role = IN_GO;
  go_constructor()(1, &go_process);
  if (!__atomic_load_n(&go_has_a_thread, __ATOMIC_RELAXED)) give_up(); /* that was not Go's constructor */
}

bool go_has_failed(void) { return __atomic_load_n(&failed, __ATOMIC_ACQUIRE); }

void run_in_go(void (*work)(void *), void *argument) {
  static bool started;
  if (!started) {
    started = worker_start(&go_worker);
    if (!started) return;
    worker_run(&go_worker, start_go, NULL);
  }
  if (!go_has_failed()) worker_run(&go_worker, work, argument);
}

int __real_sigaction(int number, const struct sigaction *action, struct sigaction *old);
int __real_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument);
void *__real_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset);
void *__real_malloc(size_t size);
__attribute__((noreturn)) void __real_abort(void);

/* Go may look at the host's handlers, but never sets one. */
int __wrap_sigaction(int number, const struct sigaction *action, struct sigaction *old) {
  return __real_sigaction(number, thread_role == IN_C ? action : NULL, old);
}

struct go_thread {
  void *(*work)(void *);
  void *argument;
};

static void *run_go_thread(void *allocated) {
  struct go_thread thread = *(struct go_thread *)allocated;
  free(allocated);
  thread_role = IN_GO;
  count_library_thread();
  thread.work(thread.argument);
  park_thread();
}

int __wrap_pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*work)(void *), void *argument) {
  if (thread_role == IN_C) return __real_pthread_create(thread, attributes, work, argument);
  if (thread_role == IN_LOADER) return 0;
  struct go_thread *start = __real_malloc(sizeof *start);
  if (!start) give_up();
  *start = (struct go_thread){work, argument};
  if (__real_pthread_create(thread, attributes, run_go_thread, start) != 0) give_up();
  __atomic_store_n(&go_has_a_thread, true, __ATOMIC_RELAXED);
  return 0;
}

void *__wrap_mmap(void *address, size_t length, int protection, int flags, int fd, off_t offset) {
  void *mapped = __real_mmap(address, length, protection, flags, fd, offset);
  if (mapped == MAP_FAILED && thread_role == IN_GO) give_up();
  return mapped;
}

void *__wrap_malloc(size_t size) {
  void *allocated = __real_malloc(size);
  if (!allocated && size > 0 && thread_role == IN_GO) give_up();
  return allocated;
}

__attribute__((noreturn)) void __wrap_abort(void) {
  if (thread_role == IN_GO) give_up();
  __real_abort();
}
