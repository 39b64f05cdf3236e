/*
 * The paths that system calls are given, as text. Recent kernels have them in the tracepoint of each call. In
 * others, a probe on the function that copies a path into the kernel gives them.
 */
#pragma once

#include "base/table.h"
#include "format/record.h"

#define REEL_PATH_PROBE "kretprobe:getname_flags{path=+0(+0(retval)):string, pointer=+8(retval):x64}"
/** The field of syscalls:sys_enter_openat that shows a kernel to have them. */
#define REEL_PATH_FIELD "__filename_val"

/** The paths of one call, one after the other: a u64 with the address that the program gave, and a string. */
struct reel_call_paths {
	struct reel_table by_tid; // Owns a struct reel_buffer for each thread that is in a call with paths.
};

bool reel_event_has_paths(const struct reel_event *event);
/** Takes any record. */
struct reel_error *reel_call_paths_see(struct reel_call_paths *paths, const struct reel_record *record);
/** Moves the paths of the thread's call to an empty buffer, as that call ends. */
void reel_call_paths_take(struct reel_call_paths *paths, uint32_t tid, struct reel_buffer *taken);
/** The text at an address, among those taken; or NULL. */
const char *reel_call_path_at(struct reel_bytes taken, uint64_t address);
void reel_call_paths_release(struct reel_call_paths *paths);
