#include "analysis/own_code.h"

#include "format/callchain.h"
#include "format/span_payload.h"

static bool starts_with_any(const char *text, const char *const *starts)
{
	for (; *starts; starts++)
		if (!strncmp(text, *starts, strlen(*starts)))
			return true;
	return false;
}

bool reel_function_is_programs(const struct reel_function *function)
{
	static const char *const libraries[] = { "libc.so", "libc-2",	 "libpthread", "libm.so",   "libm-2", "librt",
						 "libdl",   "libstdc++", "libc++",     "libgcc",    "ld-",    "ld.so",
						 "[vdso",   "libasan",	 "libtsan",    "[unknown]", NULL };
	// The same code in a static binary, and what C++, Rust and Go compile into each program to wait with.
	static const char *const names[] = { "__",    "_start",	  "start_thread",      "pthread_",  "clock_nanosleep",
					     "std::", "runtime.", "runtime/internal/", "internal/", "syscall.",
					     "sync.", NULL };
	return !function->is_kernel && !starts_with_any(function->dso->name, libraries) &&
	       !starts_with_any(function->name, names);
}

bool reel_function_is_scripted(const struct reel_function *function)
{
	// The prefix is that of the perf map which `python -X perf` writes.
	return function->is_scripted || !strncmp(function->name, "py::", strlen("py::"));
}

unsigned reel_function_ownership(const struct reel_function *function)
{
	if (reel_function_is_scripted(function))
		return 3;
	if (reel_function_is_programs(function))
		return 2;
	return !function->is_kernel && strcmp(function->name, REEL_TRUNCATED_NAME) != 0;
}

size_t reel_stack_first_own(struct reel_stack stack)
{
	size_t first = 0;
	unsigned highest = 0;
	for (size_t i = 0; i < stack.count; i++) {
		// Only a script's function can outrank the program's, and that test is much the cheaper.
		if (highest >= 2 && !reel_function_is_scripted(stack.frames[i].function))
			continue;
		unsigned ownership = reel_function_ownership(stack.frames[i].function);
		first = ownership > highest ? i : first;
		highest = REEL_MAX(highest, ownership);
	}
	return first;
}

bool reel_event_is_wait(const struct reel_event *event)
{
	return reel_span_role(event) == REEL_ROLE_SPAN &&
	       (reel_span_flavor(event) == REEL_SPAN_OFFCPU || reel_span_flavor(event) == REEL_SPAN_WAKEUP ||
		reel_span_flavor(event) == REEL_SPAN_STAT || reel_span_flavor(event) == REEL_SPAN_STALL);
}
