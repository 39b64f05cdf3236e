/* The places in a program or library at which a probe is planted: entries, returns, USDT markers, and unwinding. */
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

/** Every function of that name, which may be mangled, demangled without arguments, or an address after 0x. */
struct reel_error *reel_probe_find_entries(const struct reel_code *code, const char *name, uint64_t offset,
					   struct reel_probe_places *places);
struct reel_error *reel_probe_find_returns(const struct reel_code *code, const char *name,
					   struct reel_probe_places *places);
/** Every copy of the marker "PROVIDER:NAME". */
struct reel_error *reel_probe_find_marker(const struct reel_code *code, const char *name,
					  struct reel_probe_places *places);
/** Where the file throws, catches, panics or calls longjmp. There may be no such place. */
struct reel_error *reel_probe_find_unwinding(const struct reel_code *code, struct reel_probe_places *places);
void reel_probe_places_release(struct reel_probe_places *places);

/** Replaces `name` by what a probe calls the symbol. False for a part of a function, which no call enters. */
bool reel_probe_function_name(const struct reel_code_symbol *symbol, struct reel_buffer *name);
/** Fills an empty list with each "PROVIDER:NAME". */
struct reel_error *reel_probe_list_markers(const struct reel_code *code, struct reel_names *names);
