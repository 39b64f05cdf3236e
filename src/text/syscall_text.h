/* The arguments and results of system calls, for people to read. */
#pragma once

#include "base/buffer.h"

#define REEL_SYSCALL_ARGUMENTS 6

/** What a call takes and gives, as in "read fd *buf count"; NULL if that is not known. Static. */
const char *reel_syscall_signature(struct reel_bytes name);

/** With a NULL signature, all the registers. `arch` is as `uname -m` prints it, or NULL. `paths` is as in call_paths.h.
 */
void reel_syscall_print_arguments(const char *signature, const uint64_t arguments[REEL_SYSCALL_ARGUMENTS],
				  struct reel_bytes paths, const char *arch, struct reel_buffer *out);
/** The error number that a result stands for, or 0. */
int reel_syscall_error(int64_t result);
/** Such as "3", "0x7f0000001000" or "-1 ENOENT (No such file or directory)". */
void reel_syscall_print_result(const char *signature, int64_t result, struct reel_buffer *out);
