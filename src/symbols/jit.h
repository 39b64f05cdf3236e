/* The functions that one process compiled while it ran, from its jitdump and its perf-PID.map. */
#pragma once

#include "format/task_records.h"

#define REEL_MAX_JIT_FILE (UINT64_C(2) << 30)

/** Perf maps have no times. The recorder notes these, as little-endian words, while it watches one grow. */
struct reel_jit_growth {
	uint64_t after, by; // Between these times,
	uint64_t size;	    // the file grew to this size.
};

/** Stands in the cache for a process's map if the file under its pid has another program's lines. */
#define REEL_JIT_NO_MAP "\n"

struct reel_jit_code {
	uint64_t start, end;
	uint64_t reach;	    // The highest end in its subtree; see jit.c.
	uint64_t after, by; // It came into being between these times. Exact times are equal.
	uint64_t order;	    // In its file.
	const char *name;   // Borrowed from the file's content; not terminated.
	size_t name_length;
	const struct reel_function *function; // Borrowed; for the caller to fill in.
};

struct reel_jit_codes {
	struct reel_jit_code *items; // Owned; a vector as in base/vec.h, sorted by start.
	size_t count, capacity;
};

enum reel_runtime { REEL_RUNTIME_OTHER, REEL_RUNTIME_JVM, REEL_RUNTIME_NODE, REEL_RUNTIME_DOTNET, REEL_RUNTIME_COUNT };

/** A zeroed one is empty. Fill the buffers with whatever files there are, then parse. */
struct reel_jit {
	struct reel_buffer dump, map, growth;
	struct reel_jit_codes dumped, mapped;
	size_t malformed_lines;	   // Of the map.
	enum reel_runtime runtime; // For the caller to fill in.
};

/** Whether the base name is jit-PID.dump. */
bool reel_jit_is_dump(const char *path);

/**
 * What names a process's JIT files in the cache and in archives. Pids are reused, so the recorder gives each process
 * a random tag, as the inode generation of its anonymous maps. Without a tag, the pid has to do.
 */
struct reel_file_identity reel_jit_identity(uint32_t pid, const struct reel_file_identity *mapped);

/** Keeps all up to the first malformed record. Without `same_clock`, the dump's times are unusable. */
bool reel_jit_parse(struct reel_jit *jit, bool same_clock);
/** NULL if no code is known there. Also NULL, with *is_ambiguous set, if the times cannot decide between names. */
struct reel_jit_code *reel_jit_find(const struct reel_jit *jit, uint64_t address, uint64_t time, bool *is_ambiguous);
void reel_jit_release(struct reel_jit *jit);
