/* The names of system calls, for any architecture that a recording may come from. One thread at a time. */
#pragma once

#include "base/error.h"
#include "base/table.h"

struct reel_syscalls {
	uint32_t native, compat; // libseccomp's architectures; 0 where there is none.
	bool is_32_bit;
	struct reel_table names; // Owned strings, as they were asked for.
};

/** `arch` is as `uname -m` prints it, or NULL. Calls of one that is not known have no names. */
struct reel_syscalls reel_syscalls_for(const char *arch);
/** NULL if it has no name. `compat` is for a 32-bit program on a 64-bit kernel. It lasts until the release. */
const char *reel_syscall_name(struct reel_syscalls *syscalls, int64_t number, bool compat);
void reel_syscalls_release(struct reel_syscalls *syscalls);
