/* The recordings' format, which the Go package internal/format/calllog reads. Users
 * keep recordings, so a column never changes its meaning under one version. */
#ifndef NCCLTUNE_ROWS_H
#define NCCLTUNE_ROWS_H

#include "record.h"

#define FORMAT_VERSION "1"

#define CALLS_HEADER                                                                                                 \
  "time,format,host,rank,digest,comm,context,nodes,ranks,collective,bytes,pipe_ops,reg_buff,offered,nccl_algorithm," \
  "nccl_protocol,rule,algorithm,protocol,channels,nccl_time_us,dropped\n"
#define TIMINGS_HEADER                                                                                          \
  "time,format,host,rank,comm,comm_rank,nodes,ranks,collective,bytes,datatype,algorithm,protocol,channels,seq," \
  "gpu_time_us,gpu_start_us,launch,untimed,dropped\n"
#define COMMUNICATION_HEADER "Algorithm,Batch_size,Sequence_length,Communication\n"

/* Room for a file's constant cells, and for any row that holds them. */
#define MAX_CELLS 3500
#define MAX_ROW 4096

/* Each spells a row, with the cells that are the same throughout its file, and
 * returns its end. Numbers do not follow the host's locale. */
char *spell_call(char *out, const char *cells, const struct record *record);
char *spell_timing(char *out, const char *cells, const struct record *record);
char *spell_communication(char *out, const char *cells, const struct record *record);

char *spell_number(char *out, uint64_t n);

/* NCCL's datatypes: their names in events and in rows, and their sizes. */
struct datatype {
  const char *event;
  const char *row;
  int bytes;
};
#define NUM_DATATYPES 12
extern const struct datatype datatypes[NUM_DATATYPES];

#endif
