/* A list of the places in one file at which a probe is planted. */
#pragma once

#include "base/table.h"
#include "elf/code_map.h"
#include "format/probe_format.h"
#include "os/pseudo.h"

/** One probe has at most this many places in a file. Each takes a descriptor for every CPU. */
#define REEL_MAX_PROBE_PLACES 512

struct reel_probe_place {
	uint64_t address;
	uint64_t function;     // Where the function starts; 0 for a marker.
	uint64_t offset;       // Of `address`, in the file.
	uint64_t semaphore;    // The offset of a counter that the kernel raises to switch the marker on; or 0.
	const char *arguments; // Borrowed from the file; a marker's operands, as its note gives them.
	unsigned flags;	       // Of enum reel_place_flag.
};

/** A zeroed list is empty. */
struct reel_probe_places {
	REEL_VEC(struct reel_probe_place) list;
	struct reel_table
		other_callers;	    // Return addresses at a shared place that show the call to be another function's.
	uint64_t first_function;    // Of those whose returns are listed.
	bool semaphore_is_shadowed; // The kernel will raise a copy of it, in processes that start from now on.
};

/** The place's semaphore comes as an address. Of two places at one address the first stays. */
struct reel_error *reel_probe_place_add(const struct reel_code *code, struct reel_probe_place place,
					struct reel_probe_places *places);
void reel_probe_places_release(struct reel_probe_places *places);

/** The error for a function or marker that the file lacks. It names a similar one, or else gives the advice. */
struct reel_error *reel_probe_not_found(const char *kind, const char *name, const struct reel_names *names,
					const char *advice);
