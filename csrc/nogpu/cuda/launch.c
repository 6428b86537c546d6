/* Kernels. NCCL's go to nccl-nogpu, which reads and writes this process's memory as a
 * GPU would, and answers when each has ended. Any other kernel does nothing. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

#include "queue.h"

/* The three messages; connection.go reads and writes the same. */
struct greeting {
  uint64_t nccl_load_address;
  char host[64];
  char recording[PATH_MAX];
};

struct launch {
  struct stream *stream;
  uint64_t start_ns;
  void *communicator; /* the host's ncclComm */
  uint32_t symmetric;
  uint32_t argument_bytes;
  char arguments[];
};

struct ending {
  struct stream *stream;
  uint64_t end_ns;
};

static int connection;

static void send_message(const void *message, size_t size) {
  while (send(connection, message, size, MSG_NOSIGNAL) < 0)
    if (errno != EINTR) die("the run has ended");
}

static void *receive_endings(void *unused) {
  pthread_setname_np(pthread_self(), "nogpu-kernel");
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, NULL);
  struct ending ending;
  while (read(connection, &ending, sizeof ending) == sizeof ending) finish_kernel(ending.stream, ending.end_ns);
  die("the run has ended");
  return unused;
}

static void greet(void) {
  struct greeting greeting = {.nccl_load_address = nccl_load_address()};
  snprintf(greeting.host, sizeof greeting.host, "%s", node_name());
  const char *recording = getenv("NCCL_TUNER_LOG_DIR");
  if (recording) snprintf(greeting.recording, sizeof greeting.recording, "%s", recording);
  send_message(&greeting, sizeof greeting);
}

static void connect_to_run(void) {
  struct sockaddr_un address = {.sun_family = AF_UNIX};
  snprintf(address.sun_path, sizeof address.sun_path, "%s/socket", run_folder());
  connection = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
  if (connect(connection, (struct sockaddr *)&address, sizeof address) != 0) die("%s: %m", address.sun_path);
  /* Under Yama, a rank that a daemon started would be out of nccl-nogpu's reach. */
  prctl(PR_SET_PTRACER, setting("pid"));
  greet();
  pthread_t thread;
  if (pthread_create(&thread, NULL, receive_endings, NULL) != 0) die("cannot start a thread");
}

void send_kernel(struct stream *stream, struct launch *launch, uint64_t start_ns) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, connect_to_run);
  launch->stream = stream;
  launch->start_ns = start_ns;
  send_message(launch, sizeof *launch + launch->argument_bytes);
}

struct launch_config {
  unsigned grid[3], block[3], shared_bytes;
  struct stream *stream;
};

/* How NCCL passes the arguments of every kernel. */
struct argument_buffer {
  uintptr_t pointer_tag;
  const char *bytes;
  uintptr_t size_tag;
  const size_t *size;
};

/* The size is a field of NCCL's plan for the launch, which leads to the communicator. */
EXPORT int cuLaunchKernelEx(const struct launch_config *config, void *function, void **parameters,
                            const struct argument_buffer *buffer) {
  (void)function;
  if (parameters || !buffer) return SUCCESS;
  const char *plan = (const char *)buffer->size - setting("ncclKernelPlan.kernelArgsSize");
  long symmetric_flag = setting("ncclKernelPlan.isSymColl");
  size_t size = sizeof(struct launch) + *buffer->size;
  struct launch *launch = zeroed(size);
  launch->communicator = *(void *const *)(plan + setting("ncclKernelPlan.comm"));
  launch->symmetric = symmetric_flag >= 0 && plan[symmetric_flag];
  launch->argument_bytes = (uint32_t)*buffer->size;
  memcpy(launch->arguments, buffer->bytes, *buffer->size);
  submit(config->stream, (struct task){.kind = KERNEL, .argument = launch, .argument_bytes = size});
  free(launch);
  return SUCCESS;
}

EXPORT int cudaGetFuncBySymbol(void **function, void *symbol) {
  *function = symbol;
  return SUCCESS;
}

ACCEPT(cudaLaunchKernel)
ACCEPT(cudaLaunchKernelExC)
ACCEPT(cudaFuncGetAttributes)
ACCEPT(cudaFuncSetAttribute)
