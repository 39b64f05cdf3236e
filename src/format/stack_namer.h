/* How the layers below the symbols get at the function names of a sample's stack. */
#pragma once

#include <stdbool.h>

struct reel_record;
struct reel_tasks;

typedef bool reel_name_test_fn(const void *context, const char *name);

struct reel_stack_namer {
	/** Whether some function on the sample's stack passes the test. Any number of threads may ask at once. */
	bool (*has)(struct reel_stack_namer *namer, const struct reel_tasks *tasks, const struct reel_record *record,
		    reel_name_test_fn *test, const void *context);
};
