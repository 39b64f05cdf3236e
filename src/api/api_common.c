#include "api/api_common.h"

#include <string.h>

#include "base/arith.h"

const char *perfreel_version(void)
{
	return REEL_VERSION;
}

const char *perfreel_error_message(const struct perfreel_error *error)
{
	return error ? ((const struct reel_error *)error)->message : "no error";
}

int perfreel_error_errno(const struct perfreel_error *error)
{
	return error ? ((const struct reel_error *)error)->errnum : 0;
}

void perfreel_error_free(struct perfreel_error *error)
{
	reel_error_free((struct reel_error *)error);
}

struct reel_error *reel_api_copy_sized(void *ours, size_t size, const void *theirs)
{
	enum { LARGEST_SIZE = 4096 };
	memset(ours, 0, size);
	if (!theirs)
		return NULL;
	size_t given = *(const size_t *)theirs;
	if (given < sizeof given || given > LARGEST_SIZE)
		return reel_error_new(REEL_ERR_USAGE,
				      "a struct's size is %zu; set its member 'size' to sizeof the struct", given);
	for (size_t at = size; at < given; at++)
		if (((const char *)theirs)[at])
			return reel_error_new(REEL_ERR_UNSUPPORTED, "an option is set that libperfreel " REEL_VERSION
								    " does not know; upgrade it");
	memcpy(ours, theirs, REEL_MIN(size, given));
	return NULL;
}
