/* Which processes have mapped a file that, by its name, may have CPython in it. One thread at a time. */
#pragma once

#include "tasks/maps.h"

#define REEL_PYTHON_FILES 3

/** A program, and the library that it may be a mere front of. */
struct reel_python_mappings {
	uint64_t since; // When the first was mapped. A child has its parent's.
	size_t count;
	struct reel_mapping files[REEL_PYTHON_FILES]; // Their images last as long as the set.
};

/** A zeroed set is empty. */
struct reel_python_processes {
	struct reel_table by_pid; // Owns its values.
	struct reel_table images;
	size_t count_when_pruned;
};

/** Gives whether the record adds a process or a file. */
bool reel_python_processes_see(struct reel_python_processes *processes, const struct reel_record *record);
/** NULL if it has none. */
const struct reel_python_mappings *reel_python_processes_find(const struct reel_python_processes *processes,
							      uint32_t pid);
void reel_python_processes_release(struct reel_python_processes *processes);

/** Removes the entries of processes that have ended from a table by pid, once it has doubled since the last time. */
void reel_prune_ended(struct reel_table *by_pid, size_t *count_when_pruned, void (*free_value)(void *value));
