/* Inside struct reel_symbols: the one copy of each dso, function, object and binary. */
#pragma once

#include "base/intern.h"
#include "symbols/binary.h"
#include "symbols/frame.h"

#define REEL_UNKNOWN_NAME "[unknown]"

/** Lets other threads wait for a build that one of them is parsing. */
struct reel_shared_binary {
	pthread_mutex_t lock;
	struct reel_binary *binary; // Owned; NULL until its files are found.
};

/** Numbered values under distinct keys. */
struct reel_register {
	struct reel_intern keys;
	REEL_VEC(void *) values;
};

struct reel_symbols {
	struct reel_symbol_options options;
	const struct reel_observer *observer; // Borrowed.
	struct reel_finder finder;	      // Its cache and debuginfod are owned.
	struct reel_object *nowhere[2];	      // For addresses outside any map, by whether they are the kernel's.
	struct reel_object *truncated;	      // For REEL_TRUNCATED_FRAME.
	bool failed;			      // Memory ran out. Set atomically.

	pthread_mutex_t lock; // Guards the next two lines. No other lock is taken inside it.
	struct reel_register dsos, functions, objects, binaries;
	struct reel_arena arena;

	pthread_mutex_t kernel_lock; // Guards the next line, and is held while a list is read.
	struct reel_register kallsyms;
};

/** The place for the value under `key`, NULL at first. It moves with the next call. NULL when memory runs out. */
void **reel_register_slot(struct reel_register *set, const void *key, size_t size);
void reel_register_release(struct reel_register *set);

/* When memory runs out, these give NULL or false and set `failed`. Any thread may call them. */

void reel_symbols_fail(struct reel_symbols *symbols);
const struct reel_dso *reel_symbols_dso(struct reel_symbols *symbols, const char *name, const char *path);
/** A NULL name gives the dso's unknown function. */
const struct reel_function *reel_symbols_function(struct reel_symbols *symbols, const struct reel_dso *dso,
						  bool is_kernel, const char *name, size_t length);
const struct reel_function *reel_symbols_script_function(struct reel_symbols *symbols, const struct reel_dso *dso,
							 const char *name);
/** Finds the files and parses them, unless that build is known. NULL, with *problem raised, if there are none. */
struct reel_binary *reel_symbols_binary(struct reel_symbols *symbols, const struct reel_wanted *wanted,
					enum reel_problem *problem);
