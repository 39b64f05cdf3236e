/* --dsos and --symbols: chooses samples or frames by the file and the function that their address lies in. */
#pragma once

#include "base/intern.h"
#include "symbols/symbols.h"

/** A zeroed filter keeps everything. Once its lists are complete, any number of threads may ask it. */
struct reel_code_filter {
	struct reel_intern dsos, symbols;
	bool needs_name; // Code without a name is left out.
};

/** Adds the names of a list with commas to one of a filter's sets. An item file://PATH stands for that file's lines. */
struct reel_error *reel_code_filter_add(struct reel_intern *names, const char *list);
/** A file matches by its name or by its path. */
bool reel_code_filter_keeps(const struct reel_code_filter *filter, const struct reel_function *function);
void reel_code_filter_release(struct reel_code_filter *filter);

static inline bool reel_code_filter_is_empty(const struct reel_code_filter *filter)
{
	return !filter->dsos.strings.count && !filter->symbols.strings.count && !filter->needs_name;
}
