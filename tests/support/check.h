/* cmocka, with assertions for error objects and a seeded source of random numbers. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"

/** Fails the test with the error's message. */
#define assert_ok(call) reel_check_ok(call, __FILE__, __LINE__)
/** The call must fail with a message that contains `text`. */
#define assert_fails(call, text) reel_check_fails(call, text, __FILE__, __LINE__)
/** Like assert_true, but the static analyser knows that the test ends if it does not hold. */
#define require(condition) ((condition) ? (void)0 : reel_check_abandon(#condition, __FILE__, __LINE__))

_Noreturn void reel_check_abandon(const char *reason, const char *file, int line);
void reel_check_fails(struct reel_error *error, const char *text, const char *file, int line);

static inline void reel_check_ok(struct reel_error *error, const char *file, int line)
{
	if (error)
		reel_check_abandon(error->message, file, line);
}

/** The same seed gives the same numbers. `bound` 0 means all 64 bits. */
uint64_t reel_random(uint64_t *seed, uint64_t bound);
