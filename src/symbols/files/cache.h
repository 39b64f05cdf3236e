/* perf's build-id cache: DIRECTORY/PATH/ID/LEAF, with a link to each such folder as DIRECTORY/.build-id/ID. */
#pragma once

#include "base/observer.h"
#include "format/task_records.h"

/* The leaves that perf knows. */
#define REEL_LEAF_ELF "elf"
#define REEL_LEAF_DEBUG "debug"
#define REEL_LEAF_VDSO "vdso"
#define REEL_LEAF_KALLSYMS "kallsyms"
/* Ours. */
#define REEL_LEAF_JIT_MAP "jit-map"
#define REEL_LEAF_JIT_TIMES "jit-times"
#define REEL_LEAF_JIT_DUMP "jit-dump"

#define REEL_KERNEL_NAME "[kernel.kallsyms]"
#define REEL_VDSO_NAME "[vdso]"
#define REEL_JIT_NAME "[jit]"

/** Names a file in the cache or in an archive. The strings are borrowed. */
struct reel_cache_key {
	struct reel_build_id id;
	const char *path; // Where it came from. Lookups go by id and leaf alone.
	const char *leaf;
};

/** Stands in for the build id of a file that has none: a digest of the recorded host, the path and the identity. */
struct reel_build_id reel_cache_made_up_id(const struct reel_meta *meta, const char *path,
					   const struct reel_file_identity *identity);
/** The leaf for the kallsyms of a kernel or a module whose text was at that address. */
struct reel_label reel_cache_boot_leaf(uint64_t text_address);

/** `chosen`, else $PERF_BUILDID_DIR, else ~/.debug. The caller frees it. NULL if there is none. */
char *reel_cache_directory(const char *chosen);
/** -1 if it is not there. `directory` may be NULL. */
int reel_cache_open(const char *directory, const struct reel_cache_key *key);
