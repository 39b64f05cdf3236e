/* The events that every kernel numbers alike: software, generic hardware and caches, under perf's names. */
#pragma once

#include "base/units.h"
#include "format/attr.h"

struct reel_builtin {
	struct reel_label name;
	const char *alias; // Static, or NULL.
	uint32_t type;
	uint64_t config;
};

/** Steps through them, from *position = 0 until false. */
bool reel_builtin_next(size_t *position, struct reel_builtin *builtin);
/** Sets the type and config. It also knows raw codes such as "r1a8". */
bool reel_builtin_find(const char *name, struct reel_attr *attr);
