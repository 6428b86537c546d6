#define _GNU_SOURCE
#include "rows.h"

#include <stdlib.h>
#include <string.h>

/* NCCL has no name for uint8. */
const struct datatype datatypes[NUM_DATATYPES] = {
    {"ncclInt8", "int8", 1},          {"ncclFloat32", "float32", 4},    {"ncclBfloat16", "bfloat16", 2},
    {"ncclFloat16", "float16", 2},    {"ncclInt64", "int64", 8},        {"ncclInt32", "int32", 4},
    {"ncclFloat64", "float64", 8},    {"ncclUint32", "uint32", 4},      {"ncclUint64", "uint64", 8},
    {"ncclFloat8e4m3", "fp8e4m3", 1}, {"ncclFloat8e5m2", "fp8e5m2", 1}, {"Unknown", "uint8", 1},
};

static const char *const collectives[NUM_COLLECTIVES] = {"broadcast", "reduce",   "allgather", "reducescatter",
                                                         "allreduce", "sendrecv", "send",      "recv",
                                                         "alltoall",  "scatter",  "gather"};
static const char *const algorithms[NCCL_NUM_ALGORITHMS] = {
    "tree", "ring", "collnet_direct", "collnet_chain", "nvls", "nvls_tree", "pat"};
static const char *const protocols[NCCL_NUM_PROTOCOLS] = {"ll", "ll128", "simple"};

static const char *const reasons[NUM_REASONS] = {
    [TIMED] = "",
    [UNFINISHED] = "not seen to finish",
    [NOT_ASKED] = "this NCCL is safe to time only with NCCL_ALLGATHERV_ENABLE=0",
    [AFTER_ALL_TO_ALL] = "NCCL before 2.32.3 mistimes all from an all-to-all on",
    [AFTER_EMPTY_PART] = "NCCL before 2.32.3 mistimes all from a send that leaves a channel empty on",
    [AFTER_REPLAY] = "NCCL before 2.32.3 mistimes all once graph replays mix with plain calls",
    [OUT_OF_ORDER] = "NCCL gave timestamps out of order",
};

static char *padded(char *out, uint64_t n, int width) {
  for (int i = width; i-- > 0; n /= 10) out[i] = (char)('0' + n % 10);
  return out + width;
}

char *spell_number(char *out, uint64_t n) {
  int width = 1;
  for (uint64_t rest = n; rest >= 10; rest /= 10) width++;
  return padded(out, n, width);
}

/* Each of these spells one cell and the comma after it. */

static char *comma(char *out) {
  *out = ',';
  return out + 1;
}

static char *text(char *out, const char *s) { return comma(stpcpy(out, s)); }
static char *number(char *out, uint64_t n) { return comma(spell_number(out, n)); }
static char *optional(char *out, int n) { return n < 0 ? comma(out) : number(out, (uint64_t)n); }

static char *decimal(char *out, uint64_t n, uint64_t unit, int places) {
  out = spell_number(out, n / unit);
  *out++ = '.';
  return comma(padded(out, n % unit, places));
}

static char *offset(char *out, int64_t ns) {
  if (ns < 0) *out++ = '-';
  return decimal(out, (uint64_t)llabs(ns), 1000, 3);
}

static char *identifier(char *out, const struct communicator *comm) {
  if (!comm->has_id) return comma(out);
  out = stpcpy(out, "0x");
  for (int shift = 60; shift >= 0; shift -= 4) *out++ = "0123456789abcdef"[comm->id >> shift & 15];
  return comma(out);
}

/* One that could pass for a number gets a prefix, or a spreadsheet would round it. */
static char *digest(char *out, const char *hex) {
  return text(hex[strspn(hex, "0123456789e")] ? out : stpcpy(out, "0x"), hex);
}

static char *offered(char *out, uint32_t cells) {
  for (; cells; cells &= cells - 1) {
    int cell = __builtin_ctz(cells);
    out = stpcpy(out, algorithms[cell / NCCL_NUM_PROTOCOLS]);
    *out++ = '/';
    out = stpcpy(out, protocols[cell % NCCL_NUM_PROTOCOLS]);
    if (cells & (cells - 1)) *out++ = ' ';
  }
  return comma(out);
}

static char *pair(char *out, int cell, const char *none) {
  out = text(out, cell < 0 ? none : algorithms[cell / NCCL_NUM_PROTOCOLS]);
  return text(out, cell < 0 ? none : protocols[cell % NCCL_NUM_PROTOCOLS]);
}

static char *start(char *out, const char *cells, const struct record *r) {
  return text(decimal(out, r->time_ns / 1000, 1000000, 6), cells);
}

static char *operation(char *out, const struct record *r) {
  out = number(number(out, r->source->comm.nodes), r->source->comm.ranks);
  return number(text(out, collectives[r->collective]), r->bytes);
}

/* The last cell is the count of dropped rows, which logfile.c raises in place. */
static char *end(char *out) { return stpcpy(out, "0\n"); }

char *spell_call(char *out, const char *cells, const struct record *r) {
  const struct call_record *c = &r->call;
  out = digest(start(out, cells, r), r->source->comm.digest);
  out = number(identifier(out, &r->source->comm), r->source->context);
  out = optional(optional(operation(out, r), c->pipe_ops), c->reg_buff);
  out = pair(offered(out, c->offered), c->own_cell, "");
  out = number(pair(number(out, c->line), c->forced_cell, "default"), c->channels);
  bool priced = c->own_cell >= 0 && c->predicted < 1e15f;
  return end(priced ? decimal(out, (uint64_t)((double)c->predicted * 100 + 0.5), 100, 2) : comma(out));
}

char *spell_timing(char *out, const char *cells, const struct record *r) {
  const struct timing_record *t = &r->timing;
  out = optional(identifier(start(out, cells, r), &r->source->comm), r->source->comm.rank);
  out = text(operation(out, r), t->datatype < 0 ? "" : datatypes[t->datatype].row);
  out = text(out, t->algorithm < 0 ? "" : algorithms[t->algorithm]);
  out = number(text(out, t->protocol < 0 ? "" : protocols[t->protocol]), t->channels);
  out = r->collective >= SEND_RECV && r->collective <= RECV ? comma(out) : number(out, t->sequence);
  out = t->untimed ? comma(out) : decimal(out, t->gpu_ns, 1000, 3);
  out = t->untimed ? comma(out) : offset(out, (int64_t)t->start_ns);
  out = number(out, r->launch);
  return end(text(out, reasons[t->untimed]));
}

char *spell_communication(char *out, const char *cells, const struct record *r) {
  return stpcpy(spell_number(text(out, cells), r->bytes), "\n");
}
