/* Loads a library and does as it is told with the memory of its own process, so
 * that a test can call NCCL's internal functions, which need no GPU. It prints
 * the library's load address, then answers each line with one line. Numbers
 * and bytes are in hexadecimal.
 *
 *   alloc SIZE              the address of zeroed memory
 *   write ADDRESS BYTES     0
 *   read ADDRESS SIZE       the bytes
 *   call ADDRESS ARG...     the int that the function returns; up to 8 arguments */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef unsigned long word;

static word next(char **text) { return strtoul(*text, text, 16); }

static void obey(char *text) {
  const char *command = strsep(&text, " ");
  word first = next(&text);
  unsigned char *memory = (unsigned char *)first;
  if (strcmp(command, "alloc") == 0) {
    printf("%lx", (word)calloc(1, first));
  } else if (strcmp(command, "write") == 0) {
    for (text++; sscanf(text, "%2hhx", memory++) == 1;) text += 2;
    putchar('0');
  } else if (strcmp(command, "read") == 0) {
    for (word size = next(&text); size > 0; size--) printf("%02x", *memory++);
  } else if (strcmp(command, "call") == 0) {
    word a[8];
    for (int i = 0; i < 8; i++) a[i] = next(&text);
    int (*function)(word, word, word, word, word, word, word, word) = (void *)first;
    printf("%x", (unsigned)function(a[0], a[1], a[2], a[3], a[4], a[5], a[6], a[7]));
  }
  putchar('\n');
}

int main(int argc, char **argv) {
  struct link_map *map;
  void *library = argc == 2 ? dlopen(argv[1], RTLD_NOW) : NULL;
  if (!library || dlinfo(library, RTLD_DI_LINKMAP, &map) != 0) {
    fprintf(stderr, "puppet: %s\n", argc == 2 ? dlerror() : "usage: puppet LIBRARY");
    return 2;
  }
  setvbuf(stdout, NULL, _IOLBF, 0);
  printf("%lx\n", (word)map->l_addr);
  char *line = NULL;
  size_t capacity = 0;
  while (getline(&line, &capacity, stdin) > 0) obey(line);
  free(line);
  return 0;
}
