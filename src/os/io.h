/*
 * Whole reads and writes on descriptors. Each call goes on after a signal or a short transfer, and fails with a message
 * that includes `name`. Nothing here has state, so any thread may call it. For an output that must appear whole or
 * not at all, see outfile.h; for folders, folder.h.
 */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"

/** Fails if the file ends first. */
struct reel_error *reel_io_read_at(int fd, const char *name, uint64_t offset, void *data, size_t size);
struct reel_error *reel_io_write(int fd, const char *name, const void *data, size_t size);
struct reel_error *reel_io_write_at(int fd, const char *name, uint64_t offset, const void *data, size_t size);
/** Writes out the buffer and empties it. Reports its allocation failure too. */
struct reel_error *reel_io_flush(int fd, const char *name, struct reel_buffer *buffer);
/** Opens a regular file for reading. Refuses a FIFO or a device without opening it. -1 and errno on failure. */
int reel_io_open_regular(int directory_fd, const char *path);
/** Appends a regular file of at most `limit` bytes, reading to its end whatever size it claims (procfs, sysfs). */
struct reel_error *reel_io_slurp(int directory_fd, const char *path, size_t limit, struct reel_buffer *content);
/** A nameless file in $TMPDIR, else /var/tmp or /tmp. */
struct reel_error *reel_io_temporary(int *fd);
/** The same for a library that needs a name. The caller unlinks and frees *path. */
struct reel_error *reel_io_temporary_named(int *fd, char **path);
/** Raises the soft limit on descriptors towards `wanted`, and gives the limit then in force. */
uint64_t reel_io_raise_file_limit(uint64_t wanted);
