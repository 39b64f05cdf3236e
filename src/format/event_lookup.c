#include "format/event_lookup.h"

#include "format/facts.h"
#include "format/probe_format.h"
#include "format/span_payload.h"

bool reel_event_matches(const struct reel_event *event, const char *name)
{
	size_t length = strlen(name);
	const struct reel_tracepoint *tracepoint = event->tracepoint;
	if (tracepoint && !reel_probe_kind_of_event(event)) {
		size_t system = strlen(tracepoint->system);
		bool has_system = !strncmp(name, tracepoint->system, system) && name[system] == ':';
		return !strcmp(event->name, name) || !strcmp(name + (has_system ? system + 1 : 0), tracepoint->name);
	}
	if (strncmp(event->name, name, length) != 0)
		return false;
	const char *rest = event->name + length;
	return !*rest || *rest == '/' || (*rest == ':' && !rest[1 + strspn(rest + 1, "ukhpPGHISDWe")]);
}

const struct reel_event *reel_meta_match_event(const struct reel_meta *meta, const char *name)
{
	const struct reel_event *exact = reel_meta_find_event(meta, name);
	for (size_t i = 0; !exact && i < meta->events.count; i++)
		if (reel_event_matches(meta->events.items[i], name))
			return meta->events.items[i];
	return exact;
}

bool reel_event_is_real(const struct reel_event *event)
{
	const uint64_t needed = PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	bool is_dummy = event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
	return (event->attr.sample_type & needed) == needed && !is_dummy && !reel_span_role(event) &&
	       !reel_event_is_fact(event);
}
