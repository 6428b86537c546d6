#define _GNU_SOURCE
#include "destination.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "launcher.h"
#include "variable.h"

#define DIGITS "0123456789"

/* A path too long to hold is left empty, and fails to open like any bad one. */
static void set_folder(struct destination *d, const char *folder) {
  size_t used = 0;
  if (folder[0] != '/' && getcwd(d->folder, sizeof d->folder - 1)) {
    used = strlen(d->folder);
    d->folder[used++] = '/';
  }
  if (used + strlen(folder) < sizeof d->folder)
    strcpy(d->folder + used, folder);
  else
    d->folder[0] = '\0';
}

bool rows_destination(enum half half, struct destination *d) {
  if (!is_set("NCCL_TUNER_LOG_DIR")) return false;
  set_folder(d, variable("NCCL_TUNER_LOG_DIR"));
  char host[HOST_NAME_MAX + 1] = "";
  gethostname(host, sizeof host - 1);
  for (char *c = host; *c; c++)
    if (!strchr(DIGITS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ.", *c) && (*c != '-' || c == host))
      *c = '_';
  snprintf(d->name, sizeof d->name, "%s_%s_%d", half == TUNER ? "calls" : "timings", host, (int)getpid());
  snprintf(d->cells, sizeof d->cells, FORMAT_VERSION ",%s,%s", host, launcher_rank());
  d->header = half == TUNER ? CALLS_HEADER : TIMINGS_HEADER;
  d->shared = false;
  return true;
}

/* How much of a text fits in `most` bytes, with no character cut in two. */
static int fitting(const char *text, size_t most) {
  size_t length = strnlen(text, most);
  while (length > 0 && (text[length] & 0xc0) == 0x80) length--;
  return (int)length;
}

static bool is_control(char c) { return (unsigned char)c < ' ' || c == 0x7f; }

#define MAX_TEXT 256

/* Spells a variable as one cell on one line, which no spreadsheet will run. */
static char *text_cell(char *out, const char *text) {
  bool quoted = strpbrk(text, ",;\"");
  if (quoted) *out++ = '"';
  const char *visible = text;
  while (*visible && (*visible == ' ' || is_control(*visible))) visible++;
  if (*visible && strchr("=+-@#'", *visible)) *out++ = '\'';
  for (int i = 0, length = fitting(text, 2 * MAX_TEXT + 1); i < length; i++) {
    if (text[i] == '"') *out++ = '"';
    *out++ = is_control(text[i]) ? ' ' : text[i];
  }
  if (quoted) *out++ = '"';
  *out = '\0';
  return out;
}

static bool communication_is_on(void) { return is_set("BATCH_SIZE") && is_set("SEQUENCE_LENGTH") && is_set("SU_ALGO"); }

bool communication_destination(struct destination *d) {
  if (!communication_is_on()) return false;
  set_folder(d, is_set("NCCL_TUNER_LOG_DIR") ? variable("NCCL_TUNER_LOG_DIR") : "results/communication");
  const char *batch = variable("BATCH_SIZE"), *length = variable("SEQUENCE_LENGTH");
  const char *algorithm = variable("SU_ALGO"), *protocol = variable("NCCL_PROTO");

  /* Values whose names come out alike share a file, where their cells tell them apart. */
  snprintf(d->name, sizeof d->name, "comm_%.*s_%.*s_%.*s%.*s", fitting(batch, 32), batch, fitting(length, 32), length,
           fitting(algorithm, 100), algorithm, fitting(protocol, 72), protocol);
  for (char *c = d->name; *c; c++)
    if (*c == '/' || is_control(*c)) *c = '_';

  char joined[2 * MAX_TEXT + 2];
  snprintf(joined, sizeof joined, "%.*s%s%.*s", fitting(algorithm, MAX_TEXT), algorithm, *protocol ? "_" : "",
           fitting(protocol, MAX_TEXT), protocol);
  _Static_assert(3 * (2 * sizeof joined + 4) <= MAX_CELLS, "three cells of quotes fit");
  char *out = stpcpy(text_cell(d->cells, joined), ",");
  text_cell(stpcpy(text_cell(out, batch), ","), length);
  d->header = COMMUNICATION_HEADER;
  d->shared = true;
  return true;
}

bool recording_is_on(void) { return is_set("NCCL_TUNER_LOG_DIR") || communication_is_on(); }

bool size_cap(uint64_t *bytes) {
  *bytes = (uint64_t)1 << 30;
  const char *text = variable("NCCL_TUNER_LOG_MAX_BYTES");
  size_t digits = strspn(text, DIGITS);
  if (digits == 0 || digits > 18) return !*text;
  static const char *const units[][3] = {
      {"", "B", "B"}, {"K", "KB", "KiB"}, {"M", "MB", "MiB"}, {"G", "GB", "GiB"}, {"T", "TB", "TiB"}};
  const char *unit = text + digits + (text[digits] == ' ');
  for (int power = 0; power < 5; power++) {
    for (int spelling = 0; spelling < 3; spelling++) {
      if (strcasecmp(unit, units[power][spelling]) != 0) continue;
      uint64_t n = strtoull(text, NULL, 10);
      *bytes = n > UINT64_MAX >> 10 * power ? UINT64_MAX : n << 10 * power;
      return true;
    }
  }
  return false;
}
