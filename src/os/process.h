/* Reaches the files that give names, also through /proc into a living process's namespaces. */
#pragma once

#include "base/buffer.h"

/** When the process started, in ns since 1970, to within a clock tick. 0 if it is gone. */
uint64_t reel_process_start_time(uint32_t pid);
/** A thread whose folder in /proc leads to the process's files, which that of an exited leader does not. Else `pid`. */
uint32_t reel_process_living_thread(uint32_t pid);
/** Its /tmp, which the descriptor keeps reachable after the process has gone. -1 on failure. */
int reel_process_open_tmp(uint32_t pid);
/** perf-OWN_PID.map in that folder, if it is a regular file. A link is refused: the process chose where it leads. */
int reel_process_open_jit_map(int tmp_fd, uint32_t own_pid);

/** reel_io_open_regular, with the path given as for printf. */
REEL_PRINTF(1, 2) int reel_open_formatted(const char *format, ...);
REEL_PRINTF(1, 0) int reel_open_vformatted(const char *format, va_list arguments);
/** Appends the file from its start, up to `limit` bytes. Whatever cannot be read is left out. */
void reel_read_all(int fd, uint64_t limit, struct reel_buffer *content);
