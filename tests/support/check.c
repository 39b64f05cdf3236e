#include "support/check.h"

#include <stdlib.h>
#include <string.h>

#include "base/arith.h"

void reel_check_abandon(const char *reason, const char *file, int line)
{
	print_error("%s:%d: %s\n", file, line, reason);
	_fail(file, line);
	abort();
}

void reel_check_fails(struct reel_error *error, const char *text, const char *file, int line)
{
	if (!error || !strstr(error->message, text)) {
		print_error("expected an error with \"%s\"\n", text);
		reel_check_abandon(error ? error->message : "it succeeded", file, line);
	}
	reel_error_free(error);
}

uint64_t reel_random(uint64_t *seed, uint64_t bound)
{
	*seed += UINT64_C(0x9e3779b97f4a7c15);
	uint64_t value = reel_hash_word(reel_hash_word(*seed));
	return bound ? value % bound : value;
}
