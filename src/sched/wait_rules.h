/*
 * Tells a wait for work from a wait for a lock, by a table of function names and system calls. The first rule that
 * matches a function of the stack, or the call, decides. A user's rules come before the built-in ones.
 */
#pragma once

#include "format/wait_notes.h"

/** A user's rules, each KIND=FUNCTION or KIND=syscall:NAME, with * and ? as in a shell. Zeroed, there are none. */
struct reel_wait_rules {
	const char *const *texts; // Borrowed.
	size_t count;
};

/** Fails with REEL_ERR_USAGE unless `text` is a rule. */
struct reel_error *reel_wait_rule_check(const char *text);

/** What is known of one wait. */
struct reel_wait_evidence {
	char state; // As in /proc, or 0.
	bool is_frozen;
	bool is_held;		      // It waits on a mutex or a file lock whose owner was found.
	const char *call;	      // The system call's name; NULL or "" if there is none, or it is not known.
	const char *const *functions; // Of the stack, in any order, the kernel's too. An entry may be NULL.
	size_t function_count;
};

/** `rules` may be NULL. */
enum reel_wait_kind reel_wait_classify(const struct reel_wait_rules *rules, const struct reel_wait_evidence *evidence);
/** Steps through the system calls in which an event loop waits, from index 0 until NULL. */
const char *reel_wait_loop_call(size_t index);
