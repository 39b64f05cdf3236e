#include "sched/timehist_events.h"

#include "analysis/timehist.h"
#include "spans/span_definition.h"

static bool is_the(const struct reel_event *event, const char *name)
{
	return reel_event_matches(event, name) && reel_meta_match_event(event->meta, name) == event;
}

struct reel_timehist_event reel_timehist_event_of(const struct reel_event *event)
{
	struct reel_timehist_event found = { 0 };
	if (!reel_event_is_real(event) || !reel_sched_fields_find(event, &found.fields))
		return found;
	if (is_the(event, "sched:sched_switch")) {
		found.use = REEL_USE_SWITCH;
	} else if (is_the(event, "sched:sched_waking") || is_the(event, "sched:sched_wakeup_new") ||
		   (is_the(event, "sched:sched_wakeup") && !reel_meta_match_event(event->meta, "sched:sched_waking"))) {
		found.use = REEL_USE_WAKEUP;
	} else if (is_the(event, "sched:sched_migrate_task")) {
		found.use = REEL_USE_MIGRATION;
		found.from_cpu = reel_tracepoint_field(event->tracepoint, "orig_cpu");
		found.to_cpu = reel_tracepoint_field(event->tracepoint, "dest_cpu");
	}
	return found;
}

static const char *lack_of(const struct reel_meta *meta)
{
	const struct reel_event *switches = NULL;
	for (size_t i = 0; i < meta->events.count; i++) {
		const struct reel_event *event = meta->events.items[i];
		if (reel_attr_has(&event->attr, REEL_ATTR_CONTEXT_SWITCH))
			return NULL;
		if (reel_timehist_event_of(event).use == REEL_USE_SWITCH)
			switches = event;
	}
	if (!switches)
		return "lacks sched:sched_switch";
	if (reel_attr_has(&switches->attr, REEL_ATTR_ENABLE_ON_EXEC))
		return "is of one command and lacks switch records (perf's --switch-events), so it cannot tell "
		       "sleeping from running";
	return NULL;
}

struct reel_error *reel_timehist_check(const struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts) {
		const char *lack = lack_of(part->input->meta);
		if (lack)
			return reel_error_new(REEL_ERR_UNSUPPORTED,
					      "%s %s; record with: perfreel record --span wakeup -- COMMAND, or: "
					      "perfreel record -a -e sched:sched_switch,sched:sched_waking",
					      part->input->path, lack);
	}
	return NULL;
}
