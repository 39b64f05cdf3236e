#include "base/error.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static struct reel_error out_of_memory = {
	.code = REEL_ERR_NOMEM,
	.errnum = ENOMEM,
	.message = "out of memory; raise the limit, use fewer threads (-j), or select less of the recording",
};

struct reel_error *reel_error_nomem(void)
{
	return &out_of_memory;
}

/* The formatted text stands between `before` and `after`, which are joined to it by `separator` if not empty. */
static REEL_PRINTF(6, 0) struct reel_error *compose(enum reel_error_code code, int errnum, const char *before,
						    const char *separator, const char *after, const char *format,
						    va_list arguments)
{
	char *text = NULL;
	if (vasprintf(&text, format, arguments) < 0)
		return &out_of_memory;
	size_t size = strlen(before) + strlen(text) + strlen(after) + 2 * strlen(separator) + 1;
	struct reel_error *error = malloc(sizeof *error + size);
	if (error) {
		char *message = (char *)(error + 1);
		snprintf(message, size, "%s%s%s%s%s", before, *before ? separator : "", text, *after ? separator : "",
			 after);
		*error = (struct reel_error){ code, errnum, message };
	}
	free(text);
	return error ? error : &out_of_memory;
}

struct reel_error *reel_error_new(enum reel_error_code code, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	struct reel_error *error = compose(code, 0, "", "", "", format, arguments);
	va_end(arguments);
	return error;
}

struct reel_error *reel_error_system(int errnum, const char *format, ...)
{
	char scratch[128];
	const char *reason = strerror_r(errnum, scratch, sizeof scratch);
	va_list arguments;
	va_start(arguments, format);
	struct reel_error *error = compose(REEL_ERR_SYSTEM, errnum, "", ": ", reason, format, arguments);
	va_end(arguments);
	return error;
}

struct reel_error *reel_error_context(struct reel_error *cause, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	struct reel_error *error = compose(cause->code, cause->errnum, "", ": ", cause->message, format, arguments);
	va_end(arguments);
	reel_error_free(cause);
	return error;
}

struct reel_error *reel_error_remedy(struct reel_error *cause, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	struct reel_error *error = compose(cause->code, cause->errnum, cause->message, "; ", "", format, arguments);
	va_end(arguments);
	reel_error_free(cause);
	return error;
}

void reel_error_free(struct reel_error *error)
{
	if (error != &out_of_memory)
		free(error);
}

void reel_auto_free(void *owner)
{
	void *pointer;
	memcpy(&pointer, owner, sizeof pointer);
	free(pointer);
}

void reel_auto_close(const int *fd)
{
	int saved = errno;
	if (*fd >= 0)
		close(*fd);
	errno = saved;
}

int reel_take_fd(int *fd)
{
	int taken = *fd;
	*fd = -1;
	return taken;
}
