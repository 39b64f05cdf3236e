/*
 * Turns samples into tasks, functions and stacks. An address leads to a mapping of the sample's process, the mapping to
 * an object (a file, the kernel, or a process's generated code), and the object's symbol table to a function. Objects
 * are loaded when first hit and live in a struct reel_symbols, which all threads share. A resolver belongs to one
 * thread, and caches each of these steps, so that a known address takes no lock. A file gives names only if it is the
 * build that was recorded: otherwise the function is "[unknown]".
 */
#pragma once

#include "format/sample.h"
#include "symbols/symbols.h"
#include "tasks/tasks.h"

/** Innermost first, without context markers. Valid until the resolver's next stack. */
struct reel_stack {
	const struct reel_frame *frames;
	size_t count;
};

/** The innermost `calls` frames that are real, each with the functions that were inlined into it. */
static inline struct reel_stack reel_stack_innermost(struct reel_stack stack, size_t calls)
{
	size_t count = 0;
	for (; calls && count < stack.count; count++)
		calls -= !stack.frames[count].is_inlined;
	return (struct reel_stack){ stack.frames, count };
}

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
