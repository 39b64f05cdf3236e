#include "daemon/notify.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/buffer.h"

enum { FEEDS_PER_TIMEOUT = 3 };

void reel_notifier_init(struct reel_notifier *notifier)
{
	*notifier = (struct reel_notifier){ .address.sun_family = AF_UNIX };
	const char *path = getenv("NOTIFY_SOCKET"), *timeout = getenv("WATCHDOG_USEC"), *pid = getenv("WATCHDOG_PID");
	size_t length = path ? strlen(path) : 0;
	if (length && length < sizeof notifier->address.sun_path && (*path == '/' || *path == '@')) {
		memcpy(notifier->address.sun_path, path, length);
		if (*path == '@')
			notifier->address.sun_path[0] = '\0'; // The abstract namespace.
		notifier->address_size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + length);
	}
	if (timeout && (!pid || strtol(pid, NULL, 10) == getpid()))
		notifier->watchdog_interval = REEL_US(strtoull(timeout, NULL, 10)) / FEEDS_PER_TIMEOUT;
	unsetenv("NOTIFY_SOCKET");
	unsetenv("WATCHDOG_USEC");
	unsetenv("WATCHDOG_PID");
}

void reel_notify(const struct reel_notifier *notifier, const char *format, ...)
{
	if (!notifier->address_size)
		return;
	REEL_LOCAL(reel_buffer) text = { 0 };
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(&text, format, arguments);
	va_end(arguments);
	REEL_AUTO_CLOSE int fd = socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0);
	if (fd >= 0)
		sendto(fd, text.data, text.size, MSG_DONTWAIT | MSG_NOSIGNAL,
		       (const struct sockaddr *)&notifier->address, notifier->address_size);
}

void reel_notifier_tick(struct reel_notifier *notifier, uint64_t now)
{
	if (!notifier->watchdog_interval || now < notifier->watchdog_due)
		return;
	notifier->watchdog_due = now + notifier->watchdog_interval;
	reel_notify(notifier, "WATCHDOG=1");
}
