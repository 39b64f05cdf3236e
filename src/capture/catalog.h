/* The events of this machine, by the names that -e takes. */
#pragma once

#include "capture/options.h"

/** Its strings last for one call. */
struct reel_catalog_entry {
	const char *name;
	const char *kind;   // "hardware", "software", "cache", "pmu", "tracepoint" or "probe".
	const char *alias;  // Another name; or NULL.
	const char *detail; // The terms of a PMU's event, or the fields of a tracepoint; or NULL.
};

struct reel_catalog_query {
	/* Kinds, words that a name must contain, shell patterns, or the start of a probe. One must match, if any is
	 * given. */
	const char *const *words;
	size_t word_count;
	bool with_unsupported; // Also the generic events that this processor lacks.
	bool with_fields;
	struct reel_kernel kernel;
	const struct reel_observer *observer;
	void (*visit)(void *context, const struct reel_catalog_entry *entry);
	void *context;
};

struct reel_error *reel_catalog_list(const struct reel_catalog_query *query);
