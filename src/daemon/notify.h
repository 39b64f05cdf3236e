/* Tells a service manager how we are, by systemd's notification protocol. Without a manager it does nothing. */
#pragma once

#include <stdint.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "base/error.h"

struct reel_notifier {
	struct sockaddr_un address;
	socklen_t address_size; // 0: there is no manager.
	uint64_t watchdog_interval, watchdog_due;
};

/** Takes the manager's variables out of the environment, so that no child speaks for us. */
void reel_notifier_init(struct reel_notifier *notifier);
/** Lines such as "READY=1". Never blocks. */
REEL_PRINTF(2, 3) void reel_notify(const struct reel_notifier *notifier, const char *format, ...);
/** Feeds the watchdog when that is due, on CLOCK_MONOTONIC. */
void reel_notifier_tick(struct reel_notifier *notifier, uint64_t now);
