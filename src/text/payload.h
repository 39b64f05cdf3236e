/* A sample's payload as one line of text: a tracepoint by its print format, a span's details, a mark. */
#pragma once

#include "symbols/resolver.h"

/** The print formats of some events. Once the last has been added, any number of threads may print. */
struct reel_payloads;

/** NULL when memory runs out. */
struct reel_payloads *reel_payloads_new(void);
/** Prepares the tracepoints among the meta's events. The meta is borrowed. */
struct reel_error *reel_payloads_add(struct reel_payloads *payloads, const struct reel_meta *meta);
void reel_payloads_free(struct reel_payloads *payloads);
REEL_DEFINE_AUTO(reel_payloads)

/** Names the kernel functions that a payload points to. Without one, they are shown as addresses. */
struct reel_namer {
	struct reel_resolver *resolver; // Borrowed; the calling thread's.
	const struct reel_tasks *tasks; // Borrowed.
};

/** Whether there is anything to print for the event's samples. */
bool reel_event_has_payload(const struct reel_event *event);
/** Whether the event's print format is in use. Otherwise its samples are shown as field=value. */
bool reel_payloads_has_format(const struct reel_payloads *payloads, const struct reel_event *event);
/** Appends escaped text, without a newline. `namer` may be NULL. */
void reel_payload_print(const struct reel_payloads *payloads, const struct reel_record *record,
			const struct reel_namer *namer, struct reel_buffer *out);
