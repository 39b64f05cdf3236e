#include "fuzz.h"

#include <stdlib.h>

char *reel_fuzz_text(const uint8_t *data, size_t size)
{
	char *text = calloc(1, size + 1);
	if (!text)
		abort();
	return size ? memcpy(text, data, size) : text;
}

bool reel_fuzz_passes(struct reel_error *error)
{
	if (error && !*error->message)
		abort();
	reel_error_free(error);
	return !error;
}

const char *reel_fuzz_recording(void)
{
	const char *path = getenv("PERFREEL_FUZZ_RECORDING");
	if (!path)
		abort();
	return path;
}
