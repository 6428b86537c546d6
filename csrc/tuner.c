/* The tuner's entry points: every ABI version is a thin adapter over decide().
 * getCollInfo has no error of its own, since that would fail the collective. */
#include <math.h>
#include <stdlib.h>

#include "baseline.h"
#include "call_record.h"
#include "log.h"
#include "policy.h"
#include "recorder.h"
#include "release.h"
#include "variable.h"

/* A NULL context is a communicator that is left alone. */
struct context {
  const struct table *table; /* NULL if there is only a baseline */
  struct source *recording;  /* or NULL */
  struct release release;
  unsigned plain_collectives; /* a bit for each whose usual call needs only a shortcut */
  bool multi_node;
  bool user_chooses; /* NCCL_ALGO or NCCL_PROTO is set */
  struct baseline baseline;
  /* A bit for each cell that a rule chose, and the baseline has not since. NCCL asks for a chunk size
   * after the choices of a whole group, with one channel's bytes, so only the pair tells whose it is. */
  uint32_t ruled_cells[NCCL_NUM_FUNCTIONS];
};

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

static ncclResult_t get_chunk_size(void *context, ncclFunc_t collective, size_t bytes, int algorithm, int protocol,
                                   int channels, size_t *chunk_size) {
  const struct context *c = context;
  if (!c || c->baseline.abi < 6 || !c->baseline.v6->getChunkSize) return ncclSuccess;
  unsigned cell = (unsigned)(algorithm * NCCL_NUM_PROTOCOLS + protocol);
  if ((unsigned)collective < NCCL_NUM_FUNCTIONS && cell < KNOWN_CELLS && c->ruled_cells[collective] >> cell & 1)
    return ncclSuccess;
  return c->baseline.v6->getChunkSize(c->baseline.context, collective, bytes, algorithm, protocol, channels,
                                      chunk_size);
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
  if (baseline.abi == 6 && baseline.v6->getChunkSize)
    __atomic_store_n(&ncclTunerPlugin_v6.getChunkSize, get_chunk_size, __ATOMIC_RELAXED);

  bool has_id = a.abi >= 5;
  *c = (struct context){
      .release = find_release(a.log, !has_id),
      .multi_node = a.nodes > 1,
      .user_chooses = is_set("NCCL_ALGO") || is_set("NCCL_PROTO"),
      .baseline = baseline,
  };
  if (policy) {
    struct communicator comm = {a.comm_id, has_id, UNKNOWN, policy->digest, a.nodes, a.ranks};
    c->table = &policy->table;
    c->recording = recorder_open(TUNER, comm, a.log);
    warn_of_release(c, a.log);
  }
  if (!c->recording && !baseline.abi) c->plain_collectives = ~0u;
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

/* For grouped broadcasts NCCL counts one operation, and offers neither CollNet nor NVLS. */
static bool looks_like_broadcasts(const struct call *call) {
  if (call->collective != ncclFuncAllGather || call->pipe_ops > 1) return false;
  return cheapest_cell(call, NCCL_ALGO_NVLS, ANY) < 0 && cheapest_cell(call, NCCL_ALGO_COLLNET_DIRECT, ANY) < 0;
}

/* From 2.31 NCCL first asks with no operations, to weigh a symmetric-memory kernel. That call
 * chooses no pair, and its size can be one rank's share, so no rule meets it and it is not recorded. */
static bool is_preliminary(const struct context *c, int pipe_ops) { return pipe_ops == 0 && c->release.is_nccl; }

static const struct decision no_decision = {0, -1, 0};

static bool changes_call(struct decision d) { return d.cell >= 0 || d.channels; }

HOT void apply(struct decision d, float *costs, int *channels) {
  if (d.cell >= 0) costs[d.cell] = 0;
  if (d.channels && channels) *channels = d.channels;
}

/* The cell that NCCL will run, now that a tuner has turned the offered costs into these; or -1. */
static int winning_cell(const struct release *release, const float *offered, const float *costs, int cells) {
  int best = -1;
  for (int cell = 0; cell < cells; cell++) {
    bool competes = release->ranks_its_offers ? offered[cell] >= 0 && !isnan(costs[cell]) : costs[cell] >= 0;
    if (!competes) continue;
    if (best < 0 || costs[cell] < costs[best] || (costs[cell] == costs[best] && release->ranks_its_offers)) best = cell;
  }
  return best;
}

static void note_chooser(struct context *c, const struct call *call, int cell, bool by_rule) {
  if ((unsigned)call->collective >= NCCL_NUM_FUNCTIONS || (unsigned)cell >= KNOWN_CELLS) return;
  c->ruled_cells[call->collective] &= ~(1u << cell);
  c->ruled_cells[call->collective] |= (uint32_t)by_rule << cell;
}

/* What a baseline answered is recorded with no rule's line. A rule that changed nothing keeps its own. */
static struct decision as_answered(struct decision rule, int cell, const int *channels) {
  bool sets_channels = channels && *channels > 0 && *channels <= UINT8_MAX;
  struct decision answered = {0, cell, sets_channels ? *channels : 0};
  return changes_call(answered) ? answered : rule;
}

/* Room for a table of some more algorithms or protocols than any NCCL has. */
#define MOST_CELLS 128

/* Only one of the rule and the baseline answers: two cells of cost 0 would tie. */
static __attribute__((noinline)) ncclResult_t answer_or_pass_on(struct context *c, ncclFunc_t collective, size_t bytes,
                                                                int pipe_ops, float *costs, int algorithms,
                                                                int protocols, int reg_buff, int *channels) {
  int cells = algorithms * protocols;
  if (is_preliminary(c, pipe_ops) || cells > MOST_CELLS)
    return baseline_ask(&c->baseline, collective, bytes, pipe_ops, costs, algorithms, protocols, reg_buff, channels);
  float offered[MOST_CELLS];
  memcpy(offered, costs, (size_t)cells * sizeof *costs);
  struct call call = {collective, bytes,     pipe_ops,      reg_buff, offered,
                      algorithms, protocols, c->multi_node, false,    false};
  call.may_be_broadcasts = c->release.overruns_channels && looks_like_broadcasts(&call);
  struct decision d = c->table ? decide(c->table, &call) : no_decision;
  bool by_rule = changes_call(d);
  ncclResult_t result = ncclSuccess;
  if (by_rule)
    apply(d, costs, channels);
  else
    result = baseline_ask(&c->baseline, collective, bytes, pipe_ops, costs, algorithms, protocols, reg_buff, channels);

  int winner = winning_cell(&c->release, offered, costs, cells);
  note_chooser(c, &call, winner, by_rule);
  if (!c->recording) return result;
  if (!by_rule) d = as_answered(d, memcmp(offered, costs, (size_t)cells * sizeof *costs) ? winner : -1, channels);
  record_call(c->recording, &call, d);
  return result;
}

static __attribute__((noinline)) ncclResult_t answer(struct context *c, ncclFunc_t collective, size_t bytes,
                                                     int pipe_ops, float *costs, int algorithms, int protocols,
                                                     int reg_buff, int *channels) {
  if (!c || !costs) return ncclSuccess;
  if (c->baseline.abi)
    return answer_or_pass_on(c, collective, bytes, pipe_ops, costs, algorithms, protocols, reg_buff, channels);
  if (is_preliminary(c, pipe_ops)) return ncclSuccess;
  struct call call = {collective, bytes, pipe_ops, reg_buff, costs, algorithms, protocols, c->multi_node, false, false};
  call.may_be_broadcasts = c->release.overruns_channels && looks_like_broadcasts(&call);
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
    if (s.cell == NO_RULE) return ncclSuccess;
    if (__builtin_expect(s.cell != NO_SHORTCUT && costs[s.cell] > 0 &&
                             !guarded(costs, NCCL_NUM_ALGORITHMS * NCCL_NUM_PROTOCOLS, s.cell),
                         1)) {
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
  struct decision d = c->user_chooses || !c->table ? no_decision : decide(c->table, &call);
  if (d.cell < 0 && collnet_support) d.channels = 0;
  if (c->baseline.abi && !changes_call(d)) {
    ncclResult_t result = c->baseline.v2->getCollInfo(c->baseline.context, collective, bytes, collnet_support,
                                                      nvls_support, pipe_ops, algorithm, protocol, channels);
    bool names_pair = (unsigned)*algorithm < NCCL_NUM_ALGORITHMS && (unsigned)*protocol < NCCL_NUM_PROTOCOLS;
    int cell = names_pair ? *algorithm * NCCL_NUM_PROTOCOLS + *protocol : -1;
    if (c->recording) record_call(c->recording, &call, as_answered(d, cell, channels));
    return result;
  }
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
