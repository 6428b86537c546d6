#define _GNU_SOURCE
#include "policy.h"

#include <pthread.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "destination.h"
#include "go_runtime.h"
#include "log.h"
#include "variable.h"

/* In bridge.go. It leaves greeting NULL if it fails. */
extern void preparePolicy(struct policy *policy);

/* Read without the lock, so that a forked child can use its parent's policies. */
static struct policy *policies;
static pthread_mutex_t making = PTHREAD_MUTEX_INITIALIZER;

static bool is_on(const char *value) {
  static const char *const off[] = {"", "0", "false", "no", "off"};
  for (size_t i = 0; i < sizeof off / sizeof *off; i++)
    if (strcasecmp(value, off[i]) == 0) return false;
  return true;
}

static struct policy *find(const struct settings *s) {
  struct policy *p = __atomic_load_n(&policies, __ATOMIC_ACQUIRE);
  for (; p; p = p->next) {
    const struct settings *has = &p->settings;
    if (has->nodes == s->nodes && has->ranks == s->ranks && has->strict == s->strict &&
        strcmp(has->config_file, s->config_file) == 0 && strcmp(has->digest, s->digest) == 0 &&
        strcmp(has->baseline, s->baseline) == 0)
      break;
  }
  return p;
}

/* Whether this is a fork of the process that first wanted Go. It has none of
 * Go's threads, and any lock may be held for ever. */
static bool in_forked_child(void) {
  static pid_t first_user;
  pid_t found = 0;
  __atomic_compare_exchange_n(&first_user, &found, getpid(), false, __ATOMIC_SEQ_CST, __ATOMIC_SEQ_CST);
  return found != 0 && found != getpid();
}

static void enter_go(void *policy) { preparePolicy(policy); }

static struct policy *make(const struct settings *s, ncclDebugLogger_t log) {
  if (go_has_failed()) return NULL;
  struct policy *p = calloc(1, sizeof *p);
  if (!p) return NULL;
  p->settings = *s;
  p->settings.config_file = strdup(s->config_file);
  p->settings.digest = strdup(s->digest);
  if (p->settings.config_file && p->settings.digest) run_in_go(enter_go, p);
  if (go_has_failed()) return NULL;

  char *rest = p->warnings;
  while (rest) log_line(log, NCCL_LOG_WARN, strsep(&rest, "\n"));
  free(p->warnings);
  p->warnings = NULL;

  if (!p->greeting) {
    free(p->settings.config_file);
    free(p->settings.digest);
    free(p);
    return NULL;
  }
  p->next = policies;
  __atomic_store_n(&policies, p, __ATOMIC_RELEASE);
  return p;
}

ncclResult_t policy_for(size_t nodes, size_t ranks, const char *baseline, ncclDebugLogger_t log,
                        const struct policy **policy) {
  struct settings s = {
      .config_file = variable("NCCL_TUNER_CONFIG_FILE"),
      .digest = variable("NCCL_TUNER_CONFIG_DIGEST"),
      .baseline = baseline,
      .strict = is_on(variable("NCCL_TUNER_STRICT")),
      .recording = recording_is_on(),
      .nodes = nodes,
      .ranks = ranks,
  };
  struct policy *p = find(&s);
  if (!p && !in_forked_child()) {
    pthread_mutex_lock(&making);
    p = find(&s);
    if (!p) p = make(&s, log);
    pthread_mutex_unlock(&making);
  }
  *policy = p;
  if (!p) {
    log_line(log, NCCL_LOG_WARN,
             in_forked_child() ? "no rules are loaded: this process was forked after its parent had made a "
                                 "communicator; start ranks with exec or spawn"
                               : "no rules are loaded: this process is out of threads or memory; see `ulimit -u`, "
                                 "`ulimit -d` and `ulimit -v`");
    return s.strict || *s.digest ? ncclInvalidUsage : ncclSuccess;
  }
  log_line(log, p->refusal ? NCCL_LOG_WARN : NCCL_LOG_INFO, p->refusal ? p->refusal : p->greeting);
  return p->refusal ? ncclInvalidUsage : ncclSuccess;
}
