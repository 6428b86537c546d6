/* Stands in for the Go half with a policy of no rules, so that all the C can be
 * built under ThreadSanitizer, which cannot follow Go's runtime. */
#include "../go_runtime.h"
#include "../policy.h"

void run_in_go(void (*work)(void *), void *argument) { work(argument); }

bool go_has_failed(void) { return false; }

void preparePolicy(struct policy *policy) {
  static const uint32_t bucket;
  static const uint64_t end = UINT64_MAX;
  static const struct shortcut shortcut = {NO_RULE, 0};
  static const struct choice none;
  policy->table = (struct table){&bucket, &end, &shortcut, &none, &none, {{{0}}}};
  for (int collective = 0; collective < NCCL_NUM_FUNCTIONS; collective++)
    for (int length = 1; length < NUM_OCTAVES; length++) /* every size leads to bucket 0 */
      policy->table.octaves[collective][length] = (struct octave){UINT32_MAX, (uint8_t)(length - 1), 0};
  policy->digest = "none";
  policy->greeting = "no Go, and no rules";
}
