/* The compiled rules of a communicator. Policies are made once for each shape
 * and set of variables and never freed, so that a job which keeps making
 * communicators neither grows nor wakes Go. */
#ifndef NCCLTUNE_POLICY_H
#define NCCLTUNE_POLICY_H

#include "lookup.h"

struct settings {
  char *config_file; /* empty if unset, like the next two */
  char *digest;
  const char *baseline; /* the file of the baseline tuner, whose name is never freed */
  bool strict;
  bool recording;
  size_t nodes;
  size_t ranks;
};

struct policy {
  struct policy *next;
  struct settings settings;
  /* Go fills in the rest, in memory from malloc. */
  char *digest;
  char *greeting;
  char *warnings; /* lines to log once; or NULL */
  char *refusal;  /* why init must fail; or NULL */
  struct table table;
};

/* Finds or makes the policy for the current variables, and logs what there is
 * to say. *policy is NULL if none can be had, and no rule then
 * applies. It fails only in strict mode or on a wrong digest. */
ncclResult_t policy_for(size_t nodes, size_t ranks, const char *baseline, ncclDebugLogger_t log,
                        const struct policy **policy);

#endif
