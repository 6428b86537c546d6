/* Host processes that a careless Go library would hurt. Each scenario exits 0,
 * or says which expectation failed.
 *
 *   scenarios NAME LIBRARY CONFIG
 *
 * CONFIG must give Tree/LL to a 1 KiB all-reduce, with as many channels as the
 * communicator has ranks, for 1 to 64 ranks. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "expect.h"
#include "tuner.h"

static const char *library;
static struct tuner tuner;

static void load(void) { EXPECT(tuner_open(&tuner, library, 6) == NULL); }

static void *open_communicator(int ranks) {
  void *context;
  EXPECT(tuner_init(&tuner, &context, 1, 1, (size_t)ranks, NULL) == ncclSuccess);
  return context;
}

static bool is_tuned(void *context, int ranks) {
  struct query q = plain_all_reduce(1024);
  EXPECT(tuner_ask(&tuner, context, &q) == ncclSuccess);
  return q.costs[CELL(TREE, LL)] == 0 && q.channels == ranks;
}

static bool cycle_is_tuned(int ranks) {
  void *context = open_communicator(ranks);
  bool tuned = is_tuned(context, ranks);
  EXPECT(tuner_finalize(&tuner, context) == ncclSuccess);
  return tuned;
}

static long status_field(const char *name) {
  FILE *status = fopen("/proc/self/status", "r");
  EXPECT(status);
  char line[256];
  long value = -1;
  while (fgets(line, sizeof line, status))
    if (strncmp(line, name, strlen(name)) == 0) value = atol(line + strlen(name));
  fclose(status);
  return value;
}

static volatile sig_atomic_t caught;
static void count_signal(int number) { (void)number, caught++; }

static void handlers(void) {
  const int handled[] = {SIGSEGV, SIGBUS, SIGFPE, SIGURG, SIGINT, SIGTERM, SIGPROF, SIGCHLD};
  for (size_t i = 0; i < sizeof handled / sizeof *handled; i++) signal(handled[i], count_signal);
  static struct sigaction before[NSIG], after[NSIG];
  for (int s = 1; s < NSIG; s++) sigaction(s, NULL, &before[s]);
  load();
  EXPECT(cycle_is_tuned(8));
  for (int s = 1; s < NSIG; s++) {
    sigaction(s, NULL, &after[s]);
    const int meaningful = SA_ONSTACK | SA_RESTART | SA_SIGINFO | SA_NODEFER | SA_RESETHAND;
    EXPECT(after[s].sa_sigaction == before[s].sa_sigaction);
    EXPECT((after[s].sa_flags & meaningful) == (before[s].sa_flags & meaningful));
  }
  EXPECT(caught == 0); /* Go sent no preemption signal */
  raise(SIGURG);
  EXPECT(caught == 1);
}

/* If a thread of Go's took the signal, the process would die of it. */
static void sigwait_after_load(void) {
  load();
  EXPECT(cycle_is_tuned(8));
  sigset_t term;
  sigemptyset(&term);
  sigaddset(&term, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &term, NULL);
  for (int i = 0; i < 20; i++) {
    int got = 0;
    kill(getpid(), SIGTERM);
    usleep(1000);
    EXPECT(sigwait(&term, &got) == 0 && got == SIGTERM);
  }
}

static void calling_thread(void) {
  sigset_t before, after;
  stack_t stack_before, stack_after;
  struct rlimit files;
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = 200;
  setrlimit(RLIMIT_NOFILE, &files);
  sigemptyset(&before);
  sigaddset(&before, SIGCHLD);
  sigaddset(&before, SIGPROF);
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  sigaltstack(NULL, &stack_before);
  load();
  EXPECT(cycle_is_tuned(8));
  pthread_sigmask(SIG_SETMASK, NULL, &after);
  for (int s = 1; s < NSIG; s++) EXPECT(sigismember(&before, s) == sigismember(&after, s));
  sigaltstack(NULL, &stack_after);
  EXPECT(stack_after.ss_flags == stack_before.ss_flags && stack_after.ss_sp == stack_before.ss_sp);
  getrlimit(RLIMIT_NOFILE, &files);
  EXPECT(files.rlim_cur == 200);
}

static int stop;

static void *compile_once(void *unused) {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, NULL);
  EXPECT(cycle_is_tuned(2));
  __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
  return unused;
}

/* A host's handler would overrun a goroutine's stack, so the thread that is
 * busy in Go must not take signals. */
static void busy_thread_mask(void) {
  load();
  pthread_t caller;
  EXPECT(pthread_create(&caller, NULL, compile_once, NULL) == 0);
  int looks = 0, blocking = 0;
  for (; !__atomic_load_n(&stop, __ATOMIC_RELAXED); looks++) {
    glob_t tasks;
    EXPECT(glob("/proc/self/task/*/status", 0, NULL, &tasks) == 0);
    for (size_t i = 0; i < tasks.gl_pathc; i++) {
      char text[4096] = "";
      int fd = open(tasks.gl_pathv[i], O_RDONLY);
      if (fd >= 0 && read(fd, text, sizeof text - 1) > 0 && strstr(text, "State:\tR") && strstr(text, "SigBlk:"))
        blocking += strtoull(strstr(text, "SigBlk:") + 7, NULL, 16) >> (SIGCHLD - 1) & 1;
      close(fd);
    }
    globfree(&tasks);
  }
  pthread_join(caller, NULL);
  EXPECT(blocking >= looks / 4);
}

static void *keep_go_busy(void *unused) {
  for (int ranks = 100; ranks < 200 && !__atomic_load_n(&stop, __ATOMIC_RELAXED); ranks++) cycle_is_tuned(ranks);
  return unused;
}

static void forked_child(void) {
  load();
  void *inherited = open_communicator(8);
  pthread_t busy;
  EXPECT(pthread_create(&busy, NULL, keep_go_busy, NULL) == 0);
  for (int i = 0; i < 20; i++) {
    pid_t child = fork();
    if (child == 0) {
      alarm(60);
      EXPECT(is_tuned(inherited, 8));
      EXPECT(cycle_is_tuned(8));  /* a shape that the parent compiled */
      EXPECT(!cycle_is_tuned(4)); /* one that would need Go */
      setenv("NCCL_TUNER_STRICT", "1", 1);
      void *refused;
      EXPECT(tuner_init(&tuner, &refused, 1, 1, 4, NULL) != ncclSuccess);
      _exit(0);
    }
    int status;
    EXPECT(waitpid(child, &status, 0) == child && status == 0);
  }
  __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
  pthread_join(busy, NULL);
  EXPECT(cycle_is_tuned(4));
  tuner_finalize(&tuner, inherited);
}

static void reload(void) {
  for (int i = 0; i < 200; i++) {
    load();
    EXPECT(cycle_is_tuned(1 + i % 3));
    tuner_close(&tuner);
  }
  EXPECT(status_field("Threads:") <= 10);
}

/* As NCCL does for nccl.conf, and Python for os.environ. */
static void late_variable(void) {
  char *config = strdup(getenv("NCCL_TUNER_CONFIG_FILE"));
  setenv("NCCL_TUNER_CONFIG_FILE", "/dev/null", 1);
  load();
  EXPECT(!cycle_is_tuned(8));
  setenv("NCCL_TUNER_CONFIG_FILE", config, 1);
  EXPECT(cycle_is_tuned(8));
  free(config);
}

static pthread_barrier_t start;

static void *one_communicator(void *argument) {
  int ranks = (int)(intptr_t)argument;
  pthread_barrier_wait(&start);
  for (int round = 0; round < 5; round++) {
    void *context = open_communicator(ranks);
    for (int i = 0; i < 2000; i++) EXPECT(is_tuned(context, ranks));
    tuner_finalize(&tuner, context);
  }
  return NULL;
}

static void threads(void) {
  pthread_t all[64];
  load();
  pthread_barrier_init(&start, NULL, 64);
  for (intptr_t i = 0; i < 64; i++) EXPECT(pthread_create(&all[i], NULL, one_communicator, (void *)(i + 1)) == 0);
  for (int i = 0; i < 64; i++) pthread_join(all[i], NULL);
}

static int open_files(void) {
  int n = 0;
  for (int fd = 0; fd < 1024; fd++) n += fcntl(fd, F_GETFD) >= 0;
  return n;
}

static void cycles(void) {
  load();
  for (int i = 0; i < 100; i++) EXPECT(cycle_is_tuned(1 + i % 8));
  long resident = status_field("RssAnon:"), threads = status_field("Threads:");
  int files = open_files();
  for (int i = 0; i < 10000; i++) EXPECT(cycle_is_tuned(1 + i % 8));
#ifndef __SANITIZE_ADDRESS__ /* which keeps freed memory, and finds leaks itself */
  EXPECT(status_field("RssAnon:") - resident < 128);
#endif
  (void)resident;
  EXPECT(status_field("Threads:") <= threads + 1);
  EXPECT(open_files() == files);
}

/* What NCCL may pass, now or in a later release. */
static void odd_arguments(void) {
  load();
  ncclTunerConstants_v5_t constants = {0}, untouched = {0};
  void *context;
  EXPECT(tuner.v5->init(&context, 1, 8, 1, NULL, NULL, &constants) == ncclSuccess);
  EXPECT(memcmp(&constants, &untouched, sizeof constants) == 0);
  EXPECT(((const ncclTuner_v6_t *)tuner.symbol)->getChunkSize == NULL);
  const int unknown[] = {-1, 5, 14, 1 << 30};
  for (size_t i = 0; i < sizeof unknown / sizeof *unknown; i++) {
    struct query q = plain_all_reduce(1024);
    q.collective = unknown[i];
    EXPECT(tuner_ask(&tuner, context, &q) == ncclSuccess && q.channels == 0 && q.costs[CELL(TREE, LL)] > 0);
  }
  for (int algorithms = 0; algorithms <= 9; algorithms++) {
    float *costs = malloc(sizeof(float) * 4 * (size_t)algorithms);
    for (int i = 0; i < 4 * algorithms; i++) costs[i] = 1;
    int channels = 0;
    EXPECT(tuner.v5->getCollInfo(context, ncclFuncAllReduce, 1024, 1, (float **)(void *)costs, algorithms, 4, 0,
                                 &channels) == ncclSuccess);
    EXPECT(channels == (algorithms ? 8 : 0));
    free(costs);
  }
  EXPECT(!is_tuned(NULL, 8));
  tuner_finalize(&tuner, context);
}

/* Runs one try in a process of its own, and returns its exit status, or 128 + its signal. */
static int in_child(void (*attempt)(long), long argument) {
  pid_t child = fork();
  if (child == 0) {
    alarm(60);
    attempt(argument);
    _exit(0);
  }
  int status;
  EXPECT(waitpid(child, &status, 0) == child);
  return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

static void other_handler(int number) { (void)number; }

static void (*installed(int number))(int) {
  struct sigaction action;
  sigaction(number, NULL, &action);
  return action.sa_handler;
}

/* Keeps changing two handlers, one that Go wants for itself and one that it does not. */
static void *change_handlers(void *unused) {
  const int numbers[] = {SIGTERM, SIGPIPE};
  for (int round = 0; !__atomic_load_n(&stop, __ATOMIC_RELAXED); round++) {
    void (*handler)(int) = round % 2 ? count_signal : other_handler;
    for (int i = 0; i < 2; i++) signal(numbers[i], handler);
    if (round == 0) pthread_barrier_wait(&start);
    for (int look = 0; look < 50; look++) EXPECT(installed(numbers[look % 2]) == handler);
  }
  return unused;
}

static void load_beside_handlers(long unused) {
  (void)unused;
  pthread_t changer;
  pthread_barrier_init(&start, NULL, 2);
  EXPECT(pthread_create(&changer, NULL, change_handlers, NULL) == 0);
  pthread_barrier_wait(&start);
  load();
  EXPECT(cycle_is_tuned(8));
  __atomic_store_n(&stop, 1, __ATOMIC_RELAXED);
  pthread_join(changer, NULL);
}

static void racing_handlers(void) {
  for (int i = 0; i < 30; i++) EXPECT(in_child(load_beside_handlers, 0) == 0);
}

enum { TUNED = 0, UNTUNED = 3 };

static void try_under(int resource, long limit) {
  load();
  EXPECT(setrlimit(resource, &(struct rlimit){(rlim_t)limit, (rlim_t)limit}) == 0);
  bool tuned = cycle_is_tuned(8);
  if (!tuned) {
    void *refused;
    setenv("NCCL_TUNER_STRICT", "1", 1);
    EXPECT(tuner_init(&tuner, &refused, 1, 1, 8, NULL) != ncclSuccess);
  }
  _exit(tuned ? TUNED : UNTUNED);
}

/* The limit does not bind root, so root takes an unused id for all but files. */
static void try_threads(long most) {
  if (getuid() == 0) {
    uid_t unused_id = 1000000 + (uid_t)getpid();
    if (setresuid(unused_id, unused_id, 0) != 0) _exit(UNTUNED);
    setfsuid(0);
  }
  try_under(RLIMIT_NPROC, most);
}

static void try_data(long mebibytes) { try_under(RLIMIT_DATA, mebibytes << 20); }
static void try_address_space(long mebibytes) { try_under(RLIMIT_AS, mebibytes << 20); }
static void try_descriptors(long most) { try_under(RLIMIT_NOFILE, most); }

/* Under every limit the host lives. The tightest leaves it untuned. */
static void sweep(void (*attempt)(long), long first, long last, long step, bool must_reach_tuned) {
  int outcome = in_child(attempt, first);
  EXPECT(outcome == UNTUNED);
  for (long limit = first + step; limit <= last; limit += step) {
    outcome = in_child(attempt, limit);
    EXPECT(outcome == TUNED || outcome == UNTUNED);
  }
  EXPECT(outcome == TUNED || !must_reach_tuned);
}

static void tight_limits(void) {
  /* A user's other processes count against the limit on threads. */
  sweep(try_threads, 1, 12, 1, false);
  sweep(try_descriptors, 3, 12, 1, true);
#ifndef __SANITIZE_ADDRESS__ /* which itself needs terabytes */
  sweep(try_data, 4, 400, 4, true);
  sweep(try_address_space, 16, 3000, 32, true);
#endif
  (void)try_data;
  (void)try_address_space;
}

static void tune_in_child(long unused) {
  (void)unused;
  EXPECT(cycle_is_tuned(8));
}

/* As under LD_PRELOAD, in a launcher that forks its ranks. */
static void fork_before_use(void) {
  load();
  EXPECT(status_field("Threads:") == 1);
  EXPECT(in_child(tune_in_child, 0) == 0);
  EXPECT(cycle_is_tuned(8));
}

static void exit_with_stop(void) { _exit(__atomic_load_n(&stop, __ATOMIC_RELAXED)); }

static void *outlive_main(void *unused) {
  usleep(1500 * 1000); /* past the library's first look */
  __atomic_store_n(&stop, 42, __ATOMIC_RELAXED);
  return unused;
}

static void leave_by_pthread_exit(long unused) {
  (void)unused;
  load();
  EXPECT(cycle_is_tuned(8));
  atexit(exit_with_stop);
  pthread_t last;
  EXPECT(pthread_create(&last, NULL, outlive_main, NULL) == 0);
  /* No thread will be left to take SIGALRM, so a hang is ended with the parent. */
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  pthread_exit(NULL);
}

/* The process ends through its exit handlers, and not before its last thread. */
static void main_thread_exits(void) {
  alarm(30);
  EXPECT(in_child(leave_by_pthread_exit, 0) == 42);
}

enum { FIRST_FILE = 3, FILES = 16 };

/* Closes every descriptor, as a daemon does, and opens files of its own in their place. */
static void reuse_descriptors(void) {
  for (int fd = FIRST_FILE; fd < FIRST_FILE + FILES; fd++) close(fd);
  for (int i = 0; i < FILES; i++) EXPECT(open("host-file", O_WRONLY | O_CREAT, 0600) >= 0);
}

#define CLOSE_RANGE_CALL 436

/* Prints how many calls it made, which must all be in the recording. */
static void reused_descriptors(void) {
  /* Without that call, the recorder is safe only if it is not writing at the very moment. */
  bool at_any_moment = syscall(CLOSE_RANGE_CALL, 1000, 1000, 0) == 0;
  load();
  int calls = 0;
  for (int round = 0; round < 5; round++) {
    void *context = open_communicator(8 + round);
    for (int i = 0; i < 1000; i++, calls++) {
      EXPECT(is_tuned(context, 8 + round));
      if (at_any_moment) reuse_descriptors();
    }
    tuner_finalize(&tuner, context); /* which waits until the rows are written */
    reuse_descriptors();
  }
  struct stat status;
  EXPECT(stat("host-file", &status) == 0 && status.st_size == 0);
  printf("%d calls\n", calls);
}

static void reused_descriptors_on_an_old_kernel(void) {
  struct sock_filter refuse[] = {
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, CLOSE_RANGE_CALL, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  };
  EXPECT(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  EXPECT(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){4, refuse}) == 0);
  reused_descriptors();
}

/* Prints how many KiB of memory a communicator leaves in use. */
static void footprint(void) {
  load();
  long before = status_field("RssAnon:");
  cycle_is_tuned(8);
  printf("%ld\n", status_field("RssAnon:") - before);
}

int main(int argc, char **argv) {
  static const struct {
    const char *name;
    void (*run)(void);
  } scenarios[] = {
      {"handlers", handlers},
      {"sigwait", sigwait_after_load},
      {"calling-thread", calling_thread},
      {"busy-thread-mask", busy_thread_mask},
      {"fork", forked_child},
      {"reload", reload},
      {"late-variable", late_variable},
      {"threads", threads},
      {"cycles", cycles},
      {"odd-arguments", odd_arguments},
      {"racing-handlers", racing_handlers},
      {"tight-limits", tight_limits},
      {"fork-before-use", fork_before_use},
      {"pthread-exit", main_thread_exits},
      {"reused-descriptors", reused_descriptors},
      {"reused-descriptors-old-kernel", reused_descriptors_on_an_old_kernel},
      {"footprint", footprint},
  };
  for (size_t i = 0; argc == 4 && i < sizeof scenarios / sizeof *scenarios; i++) {
    if (strcmp(argv[1], scenarios[i].name) != 0) continue;
    library = argv[2];
    setenv("NCCL_TUNER_CONFIG_FILE", argv[3], 1);
    scenarios[i].run();
    return 0;
  }
  fputs("usage: scenarios NAME LIBRARY CONFIG\n", stderr);
  return 2;
}
