/* Turns samples into tasks, functions and stacks. One thread per resolver; it looks up each distinct address once. */
#pragma once

#include "format/sample.h"
#include "symbols/symbols.h"
#include "tasks/tasks.h"

struct reel_frame {
	uint64_t ip;
	uint64_t address;		      // Relative to its file, as perf script prints call chains.
	uint64_t offset;		      // From the function's start, if that is known.
	const struct reel_function *function; // Never NULL.
	const struct reel_mapping *mapping;   // NULL outside any map.
	const char *file;		      // Of the source, when asked for and known; else NULL.
	uint32_t line;
	bool is_inlined; // Into the next frame.
};

/** Innermost first, without context markers. Valid until the resolver's next stack. */
struct reel_stack {
	const struct reel_frame *frames;
	size_t count;
};

struct reel_resolver;

/** NULL when memory runs out. */
struct reel_resolver *reel_resolver_new(struct reel_symbols *symbols);
void reel_resolver_free(struct reel_resolver *resolver);
REEL_DEFINE_AUTO(reel_resolver)

/*
 * The record is a sample. Its meta and `tasks` outlive the resolver; the tasks may change between calls.
 * Out of memory, these give unknown names: see the check.
 */

/** The sample's thread at its time. Valid until the resolver's next call. */
const struct reel_task *reel_resolver_task(struct reel_resolver *resolver, const struct reel_tasks *tasks,
					   const struct reel_record *record);
/** The function at the sample's ip, and in *comm its thread's name or NULL. This is the hot path of a flat report. */
const struct reel_function *reel_resolver_function(struct reel_resolver *resolver, const struct reel_tasks *tasks,
						   const struct reel_record *record, const char **comm);
/** Any address, in the sample's address space or by `cpumode` in the kernel's. */
void reel_resolver_frame(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			 const struct reel_record *record, unsigned cpumode, uint64_t ip, struct reel_frame *frame);
/** The call chain, continued by unwinding if the sample has a stack dump. With neither, the ip alone. */
struct reel_stack reel_resolver_stack(struct reel_resolver *resolver, const struct reel_tasks *tasks,
				      const struct reel_record *record);
/** Fails if memory ran out in any call so far. Call it after each batch. */
struct reel_error *reel_resolver_check(const struct reel_resolver *resolver);
