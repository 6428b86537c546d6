/* The tuner's entry points: every ABI version is a thin adapter over decide().
 * getCollInfo has no error of its own, since that would fail the collective. */
#include <stdlib.h>

#include "call_record.h"
#include "chain.h"
#include "log.h"
#include "policy.h"
#include "recorder.h"
#include "variable.h"

static bool sets_all_gather_channels(const struct table *t) {
  size_t last = find_segment(t, ncclFuncAllGather, UINT64_MAX);
  for (size_t segment = find_segment(t, ncclFuncAllGather, 0); segment <= last; segment++)
    for (const struct choice *c = &t->first[segment]; c->line; c = &t->later[c->next])
      if (c->channels > 1) return true;
  return false;
}

static void warn_of_release(const struct context *c, ncclDebugLogger_t log) {
  static bool of_channels, of_repeats;
  if (c->release.overruns_channels && sets_all_gather_channels(c->table))
    log_once(&of_channels, log,
             "all-gather rules set no channel count above 1 unless NVLS is on offer, since this NCCL can crash on "
             "one: use NCCL 2.32.3 or later to have them");
  if (c->release.asks_twice && !c->multi_node && c->recording)
    log_once(&of_repeats, log,
             "this NCCL can ask its tuner twice for one collective, so calls_*.csv and comm_*.csv may list it twice: "
             "count from the timings, or set NCCL_WIN_ENABLE=0");
}

extern ncclTuner_v6_t ncclTunerPlugin_v6;

/* The model's constants are the baseline's to edit, and else stay as they are. */
static ncclResult_t open_context(struct init_arguments a, void **context) {
  *context = NULL;
  struct baseline baseline;
  const struct policy *policy;
  ncclResult_t result = baseline_load(&baseline, &a);
  if (result == ncclSuccess) result = policy_for(a.nodes, a.ranks, baseline.file, a.log, &policy);
  if (result != ncclSuccess || (!policy && !baseline.abi)) return result;
  struct context *c = malloc(sizeof *c);
  if (!c) {
    log_line(a.log, NCCL_LOG_WARN, "out of memory: this communicator is not tuned");
    return baseline.abi || policy->settings.strict || *policy->settings.digest ? ncclSystemError : ncclSuccess;
  }
  result = baseline_init(&baseline, &a);
  if (result != ncclSuccess) {
    free(c);
    return result;
  }

  bool has_id = a.abi >= 5;
  *c = (struct context){
      .release = find_release(a.log, !has_id),
      .multi_node = a.nodes > 1,
      .user_chooses = is_set("NCCL_ALGO") || is_set("NCCL_PROTO"),
      .baseline_chunks = baseline.abi == 6 && baseline.v6->getChunkSize,
      .baseline = baseline,
  };
  if (c->baseline_chunks) __atomic_store_n(&ncclTunerPlugin_v6.getChunkSize, chain_chunk_size, __ATOMIC_RELAXED);
  if (policy) {
    struct communicator comm = {a.comm_id, has_id, UNKNOWN, policy->digest, a.nodes, a.ranks};
    c->table = &policy->table;
    c->recording = recorder_open(TUNER, comm, a.log);
    warn_of_release(c, a.log);
  }
  if (policy && !c->recording && !c->baseline_chunks) c->plain_collectives = ~0u;
  if (c->release.overruns_channels) c->plain_collectives &= ~(1u << ncclFuncAllGather);
  *context = c;
  return ncclSuccess;
}

/* Each version has an init of its own, since a baseline may use no newer one than NCCL does. */

static ncclResult_t init_v2(size_t ranks, size_t nodes, ncclDebugLogger_t log, void **context) {
  return open_context((struct init_arguments){2, 0, ranks, nodes, log, NULL, NULL}, context);
}

static ncclResult_t init_v3(size_t ranks, size_t nodes, ncclDebugLogger_t log, void **context) {
  return open_context((struct init_arguments){3, 0, ranks, nodes, log, NULL, NULL}, context);
}

static ncclResult_t init_v4(size_t ranks, size_t nodes, ncclDebugLogger_t log, void **context) {
  return open_context((struct init_arguments){4, 0, ranks, nodes, log, NULL, NULL}, context);
}

static ncclResult_t init_v5(void **context, uint64_t comm_id, size_t ranks, size_t nodes, ncclDebugLogger_t log,
                            ncclNvlDomainInfo_v5_t *domains, ncclTunerConstants_v5_t *constants) {
  return open_context((struct init_arguments){5, comm_id, ranks, nodes, log, domains, constants}, context);
}

static ncclResult_t init_v6(void **context, uint64_t comm_id, size_t ranks, size_t nodes, ncclDebugLogger_t log,
                            ncclNvlDomainInfo_v5_t *domains, ncclTunerConstants_v5_t *constants) {
  return open_context((struct init_arguments){6, comm_id, ranks, nodes, log, domains, constants}, context);
}

static ncclResult_t finalize(void *context) {
  struct context *c = context;
  if (!c) return ncclSuccess;
  if (c->recording) recorder_close(c->recording);
  ncclResult_t result = baseline_finalize(&c->baseline);
  free(c);
  return result;
}

static __attribute__((noinline)) ncclResult_t answer(struct context *c, ncclFunc_t collective, size_t bytes,
                                                     int pipe_ops, float *costs, int algorithms, int protocols,
                                                     int reg_buff, int *channels) {
  if (!c || !costs) return ncclSuccess;
  if (c->baseline.abi)
    return chain_answer(c, collective, bytes, pipe_ops, costs, algorithms, protocols, reg_buff, channels);
  if (is_preliminary(c, pipe_ops)) return ncclSuccess;
  struct call call = {collective, bytes, pipe_ops, reg_buff, costs, algorithms, protocols, c->multi_node, false, false};
  call.may_be_broadcasts = may_be_broadcasts(c, &call);
  struct decision d = decide(c->table, &call);
  if (c->recording) record_call(c->recording, &call, d);
  apply(d, costs, channels);
  return ncclSuccess;
}

/* The usual call is not recorded, and meets no rule or a plain one whose pair can run. It is
 * settled here, in half the instructions that answer() takes. */
static ncclResult_t get_coll_info(void *context, ncclFunc_t collective, size_t bytes, int pipe_ops, float **table,
                                  int algorithms, int protocols, int reg_buff, int *channels) {
  struct context *c = context;
  float *costs = (float *)table;
  if (__builtin_expect(c && costs && channels && pipe_ops && algorithms == NCCL_NUM_ALGORITHMS &&
                           protocols == NCCL_NUM_PROTOCOLS && (unsigned)collective < NCCL_NUM_FUNCTIONS &&
                           c->plain_collectives >> collective & 1,
                       1)) {
    struct shortcut s = c->table->shortcuts[find_segment(c->table, collective, bytes)];
    if (s.cell == NO_RULE && !c->baseline.abi) return ncclSuccess;
    if (__builtin_expect(
            s.cell >= 0 && costs[s.cell] > 0 && !guarded(costs, NCCL_NUM_ALGORITHMS * NCCL_NUM_PROTOCOLS, s.cell), 1)) {
      costs[s.cell] = 0;
      if (s.channels) *channels = s.channels;
      return ncclSuccess;
    }
  }
  return answer(c, collective, bytes, pipe_ops, costs, algorithms, protocols, reg_buff != 0, channels);
}

static ncclResult_t get_coll_info_v3(void *context, ncclFunc_t collective, size_t bytes, int pipe_ops, float **costs,
                                     int algorithms, int protocols, int *channels) {
  return answer(context, collective, bytes, pipe_ops, (float *)costs, algorithms, protocols, ANY, channels);
}

/* NCCL 2.21 shows no cost table and runs whatever it is told. So only pairs
 * that work on any machine, or that NCCL vouches for, are on offer: never LL128,
 * which corrupts data on some. And the user's own choice cannot be seen in a
 * table, so there it silences every rule. */
static ncclResult_t get_coll_info_v2(void *context, ncclFunc_t collective, size_t bytes, int collnet_support,
                                     int nvls_support, int pipe_ops, int *algorithm, int *protocol, int *channels) {
  const struct context *c = context;
  if (!c) return ncclSuccess;
  float safe[NCCL_NUM_ALGORITHMS * NCCL_NUM_PROTOCOLS];
  for (int cell = 0; cell < NCCL_NUM_ALGORITHMS * NCCL_NUM_PROTOCOLS; cell++) {
    int a = cell / NCCL_NUM_PROTOCOLS, p = cell % NCCL_NUM_PROTOCOLS;
    bool all_reduce = collective == ncclFuncAllReduce;
    bool anywhere = p != NCCL_PROTO_LL128 && (a == NCCL_ALGO_RING || (a == NCCL_ALGO_TREE && all_reduce));
    bool vouched = nvls_support && all_reduce && p == NCCL_PROTO_SIMPLE &&
                   a == (c->multi_node ? NCCL_ALGO_NVLS_TREE : NCCL_ALGO_NVLS);
    safe[cell] = anywhere || vouched ? 1 : NCCL_ALGO_PROTO_IGNORE;
  }
  struct call call = {collective,         bytes,         pipe_ops, ANY,  safe, NCCL_NUM_ALGORITHMS,
                      NCCL_NUM_PROTOCOLS, c->multi_node, true,     false};
  struct decision d = c->user_chooses || !c->table ? NO_DECISION : decide(c->table, &call);
  if (d.cell < 0 && collnet_support) d.channels = 0;
  if (c->baseline.abi && !changes_call(d))
    return chain_pass_on_v2(c, &call, d, collnet_support, nvls_support, algorithm, protocol, channels);
  if (c->recording) record_call(c->recording, &call, d);
  if (d.cell >= 0) {
    *algorithm = d.cell / NCCL_NUM_PROTOCOLS;
    *protocol = d.cell % NCCL_NUM_PROTOCOLS;
  }
  if (d.channels) *channels = d.channels;
  return ncclSuccess;
}

#define NAME "nccltune"

const ncclTuner_v2_t ncclTunerPlugin_v2 = {NAME, init_v2, get_coll_info_v2, finalize};
const ncclTuner_v3_t ncclTunerPlugin_v3 = {NAME, init_v3, get_coll_info_v3, finalize};
const ncclTuner_v4_t ncclTunerPlugin_v4 = {NAME, init_v4, get_coll_info, finalize};
const ncclTuner_v5_t ncclTunerPlugin_v5 = {NAME, init_v5, get_coll_info, finalize};
/* init sets getChunkSize, and only for a baseline that has one: once it is set, NCCL cuts even
 * its own chunks of NVLSTree to the size of another buffer. */
ncclTuner_v6_t ncclTunerPlugin_v6 = {NAME, init_v6, get_coll_info, finalize, NULL};
