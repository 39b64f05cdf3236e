#include "analysis/own_code.h"

#include "format/callchain.h"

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

static bool is_in_user_space(const struct reel_function *function)
{
	return !function->is_kernel && strcmp(function->name, REEL_TRUNCATED_NAME) != 0;
}

size_t reel_stack_first_own(struct reel_stack stack)
{
	bool (*const tests[])(const struct reel_function *) = { reel_function_is_scripted, reel_function_is_programs,
								is_in_user_space };
	for (size_t test = 0; test < REEL_COUNT(tests); test++)
		for (size_t i = 0; i < stack.count; i++)
			if (tests[test](stack.frames[i].function))
				return i;
	return 0;
}
