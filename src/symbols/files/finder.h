/*
 * Finds the files that a recording names. It tries each place where one may be (--symfs, the recorded path, an archive,
 * the build-id cache, a living process's own root, debuginfod) and takes the first candidate that has the recorded
 * build id, or without one the recorded inode. A finder has no state, so threads may share it.
 */
#pragma once

#include "elf/elf_file.h"
#include "symbols/files/cache.h"
#include "symbols/files/identity.h"

struct reel_finder {
	const char *symfs;		    // Borrowed; or NULL.
	const char *cache;		    // Borrowed; or NULL.
	struct reel_debuginfod *debuginfod; // Borrowed; NULL unless it was asked for.
};

/** From the recording's own bundle, else from the cache. -1 if it is in neither. */
int reel_find_stored(const struct reel_finder *finder, const struct reel_meta *meta, const struct reel_cache_key *key);
/** The file at the recorded path, for one without a build id. Otherwise -1, and *problem is raised to say why. */
int reel_find_by_path(const struct reel_finder *finder, const struct reel_wanted *wanted, enum reel_problem *problem);

/** The file that was mapped. Otherwise NULL, and *problem is raised to say why. */
struct reel_elf *reel_find_code(const struct reel_finder *finder, const struct reel_wanted *wanted,
				enum reel_problem *problem);

typedef bool reel_elf_test_fn(const struct reel_elf *file);

/** Another file of the same build that passes the test, or NULL. `code` is the mapped file, or NULL. */
struct reel_elf *reel_find_debug(const struct reel_finder *finder, const struct reel_wanted *wanted,
				 const struct reel_elf *code, reel_elf_test_fn *test);

#define REEL_SUPPLEMENT_LINK ".gnu_debugaltlink"

/** The file into which dwz moved what `dwarf` shares with other files, or NULL. */
struct reel_elf *reel_find_supplement(const struct reel_finder *finder, const struct reel_wanted *wanted,
				      const struct reel_elf *dwarf);
