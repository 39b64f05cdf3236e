/* The processes that generate code while a recorder runs, with their JIT files held open. One thread at a time. */
#pragma once

#include "recorder/binaries/open_files.h"
#include "symbols/jit.h"

struct reel_jit_process {
	uint64_t tag; // See reel_jit_identity.
	uint32_t pid, own_pid;
	uint64_t since;		     // The time of its first record.
	uint64_t started;	     // By the wall clock. A map that is older is from an earlier program of the pid.
	int tmp_fd, map_fd, dump_fd; // Owned; or -1.
	uint64_t ended;		     // By the wall clock, if another program has the pid now; else 0.
	bool has_foreign_map;	     // The file under its pid has another program's lines.
	uint64_t map_begun,
		map_written; // The map's time stamp when it was first seen or started anew, and when last seen.
	uint64_t map_ending; // A digest of its last bytes then.
	uint64_t looked_at;  // When the map's size was last seen.
	REEL_VEC(struct reel_jit_growth) growth;
	struct reel_lease lease;
};

/** Zeroed, but for its clock, it is empty. */
struct reel_jit_watch {
	clockid_t clock;
	struct reel_table by_tag; // Owns them.
	struct reel_table by_pid; // Those that have not been succeeded by an exec or another process.
};

/** Finds the process, or starts watching it. NULL if there is no room. */
struct reel_jit_process *reel_jit_watch_get(struct reel_jit_watch *watch, uint32_t pid, uint64_t time);
/** From `time` on, the pid means another program. */
void reel_jit_watch_succeed(struct reel_jit_watch *watch, uint32_t pid, uint64_t time);
/** Opens the process's perf map if it has appeared or been replaced, and notes its size. */
void reel_jit_watch_reopen(const struct reel_jit_watch *watch, struct reel_jit_process *process);

/** How many bytes of the file are known to be the process's own lines. */
uint64_t reel_jit_process_map_size(const struct reel_jit_process *process);

enum reel_jit_activity { REEL_JIT_NO_MAPS, REEL_JIT_QUIET, REEL_JIT_GROWING };

/** Notes the sizes of all open maps. */
enum reel_jit_activity reel_jit_watch_poll(struct reel_jit_watch *watch);
/** Lets go of the processes whose leases have run out, and looks for the maps of the others. */
void reel_jit_watch_expire(struct reel_jit_watch *watch, uint64_t now, uint64_t oldest);
void reel_jit_watch_release(struct reel_jit_watch *watch);
