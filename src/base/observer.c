#include "base/observer.h"

#include "base/buffer.h"

void reel_note(const struct reel_observer *observer, const char *format, ...)
{
	if (!observer || !observer->note)
		return;
	REEL_LOCAL(reel_buffer) message = { 0 };
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(&message, format, arguments);
	va_end(arguments);
	observer->note(observer->context, message.failed ? format : reel_buffer_string(&message));
}

struct reel_error *reel_progress(const struct reel_observer *observer, const char *phase, uint64_t done, uint64_t total)
{
	if (observer && observer->progress)
		observer->progress(observer->context, phase, done, total);
	if (observer && observer->cancelled && observer->cancelled(observer->context))
		return reel_error_new(REEL_ERR_CANCELLED, "interrupted");
	return NULL;
}
