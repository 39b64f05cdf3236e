/* Opens, copies and closes mapped files without waiting for a mount that hangs. Any thread may call these. */
#pragma once

#include "format/task_records.h"
#include "os/timed_call.h"

/** An open file, and what it was like when it was opened. */
struct reel_mapped_file {
	int fd;				    // Owned; or -1.
	struct reel_file_identity identity; // Its build id, or else its inode with a stamp.
	struct timespec written;
	uint64_t size;
	uint64_t device;
	bool is_elf, is_unlinked;
	bool is_remote; // A server answers for it, so that any use of the descriptor can block.
};

/** Opens the very file that the record maps, by whichever way still leads to it. -1 if none does. It can block. */
int reel_open_mapped(const struct reel_mmap_record *map);
/** The same, within a limit of time. Only a file that is no ELF keeps the record's identity unchanged. */
struct reel_mapped_file reel_mapped_file_open(struct reel_timed_caller *caller, const struct reel_mmap_record *map);
/** Whether the file still has the content that it had when it was opened. It can block. */
bool reel_mapped_file_is_intact(const struct reel_mapped_file *file);
/** Closes the file, and gives a nameless copy of it. -1 if it has changed, or its mount hangs. */
int reel_mapped_file_copy(struct reel_timed_caller *caller, const struct reel_mapped_file *file);
void reel_mapped_file_close(struct reel_timed_caller *caller, const struct reel_mapped_file *file);
