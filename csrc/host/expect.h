/* The one assertion of the test programs. It works in any thread or child. */
#ifndef NCCLTUNE_HOST_EXPECT_H
#define NCCLTUNE_HOST_EXPECT_H

#include <stdio.h>
#include <unistd.h>

#define EXPECT(condition) \
  ((condition) ? (void)0 : (fprintf(stderr, "%s:%d: expected %s\n", __func__, __LINE__, #condition), _exit(1)))

#endif
