/* The files named "output", to which processes append their messages. */
#pragma once

#include "base/buffer.h"

#define REEL_LOG_NAME "output"

/** For appending and reading. */
struct reel_error *reel_log_open(int folder, int *fd);
/** Once a log is large, its end moves to "output.old" and it starts afresh. Those who append to it need not know. */
void reel_log_bound(int folder, int fd);
/** Appends the last of perfreel's own messages that was written from `offset` on, if there is one. */
void reel_log_last_message(int fd, uint64_t offset, struct reel_buffer *out);
uint64_t reel_log_size(int fd);
