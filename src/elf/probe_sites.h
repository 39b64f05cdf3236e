/* Where in an ELF file a function or a USDT marker lies. */
#pragma once

#include "os/pseudo.h"

/** Both are offsets in the file. */
struct reel_probe_place {
	uint64_t offset;
	uint64_t semaphore; // A counter that the kernel raises to switch the marker on; or 0.
};

/** A zeroed list is empty. */
struct reel_probe_places {
	REEL_VEC(struct reel_probe_place) list;
	bool semaphore_is_shadowed; // The kernel will raise a copy of it, in processes that start from now on.
};

/** Adds every function of that name, which may be mangled, demangled without arguments, or an address after 0x. */
struct reel_error *reel_probe_find_function(int fd, const char *name, uint64_t offset, bool on_return,
					    struct reel_probe_places *places);
/** Adds every copy of the marker "PROVIDER:NAME". */
struct reel_error *reel_probe_find_marker(int fd, const char *name, struct reel_probe_places *places);
/** Both fill an empty list with the names that the functions above take. */
struct reel_error *reel_probe_list_functions(int fd, struct reel_names *names);
struct reel_error *reel_probe_list_markers(int fd, struct reel_names *names);
void reel_probe_places_release(struct reel_probe_places *places);
