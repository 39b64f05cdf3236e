#include "sched/events.h"

#include "format/event_lookup.h"
#include "format/wait_notes.h"

/** Which bit means which state has changed between kernels, but the print format lists them: { 0x02, "D" }. */
static void read_letters(const char *format, struct reel_sched_fields *fields)
{
	const char *at = format ? strstr(format, "__print_flags") : NULL;
	while (at && (at = strchr(at, '{'))) {
		char *rest;
		unsigned long long value = strtoull(++at, &rest, 0);
		rest += strspn(rest, " ,");
		bool is_one_bit = value && !(value & (value - 1)) && value < 1U << REEL_SCHED_MAX_STATES;
		if (is_one_bit && rest[0] == '"' && rest[1] > ' ' && rest[1] <= '~' && rest[2] == '"') {
			fields->letters[__builtin_ctzll(value)] = rest[1];
			fields->state_mask |= (uint32_t)value;
		}
	}
	if (!fields->state_mask) {
		static const char usual[] = "SDTtXZPI";
		memcpy(fields->letters, usual, sizeof usual);
		fields->state_mask = (1U << strlen(usual)) - 1;
	}
}

bool reel_sched_fields_find(const struct reel_event *event, struct reel_sched_fields *fields)
{
	const struct reel_tracepoint *tracepoint = event->tracepoint;
	if (!tracepoint || !(event->attr.sample_type & PERF_SAMPLE_RAW))
		return false;
	*fields = (struct reel_sched_fields){
		.common_pid = reel_tracepoint_field(tracepoint, "common_pid"),
		.common_flags = reel_tracepoint_field(tracepoint, "common_flags"),
		.prev_pid = reel_tracepoint_field(tracepoint, "prev_pid"),
		.prev_state = reel_tracepoint_field(tracepoint, "prev_state"),
		.next_pid = reel_tracepoint_field(tracepoint, "next_pid"),
		.prev_comm = reel_tracepoint_field(tracepoint, "prev_comm"),
		.next_comm = reel_tracepoint_field(tracepoint, "next_comm"),
		.pid = reel_tracepoint_field(tracepoint, "pid"),
		.comm = reel_tracepoint_field(tracepoint, "comm"),
		.target_cpu = reel_tracepoint_field(tracepoint, "target_cpu"),
		.prev_prio = reel_tracepoint_field(tracepoint, "prev_prio"),
		.next_prio = reel_tracepoint_field(tracepoint, "next_prio"),
		.prio = reel_tracepoint_field(tracepoint, "prio"),
	};
	if (fields->prev_state)
		read_letters(tracepoint->format, fields);
	return fields->pid || (fields->prev_pid && fields->prev_state && fields->next_pid);
}

char reel_sched_state(const struct reel_sched_fields *fields, struct reel_bytes raw)
{
	uint64_t state;
	if (!fields->prev_state || !reel_field_number(fields->prev_state, raw, &state))
		return '?';
	state &= fields->state_mask;
	if (!state)
		return 'R';
	return fields->letters[__builtin_ctzll(state)];
}

static bool use(struct reel_sched_source *source, const struct reel_meta *meta, const char *name,
		enum reel_sched_use purpose)
{
	const struct reel_event *event = reel_meta_match_event(meta, name);
	if (!event || !reel_event_is_real(event))
		return false;
	struct reel_sched_reader *reader = &source->readers.items[event->index];
	if (reel_sched_fields_find(event, &reader->fields))
		reader->use = purpose;
	return reader->use;
}

struct reel_error *reel_sched_source_bind(struct reel_sched_source *source, const struct reel_meta *meta,
					  bool reads_wakeups)
{
	REEL_TRY_ALLOC(reel_vec_resize(&source->readers, meta->events.count));
	source->has_switch_records = reel_sched_switch_recorder(meta);
	source->has_switch_samples = use(source, meta, "sched:sched_switch", REEL_SCHED_SWITCHES);
	source->has_new_wakeups = use(source, meta, "sched:sched_wakeup_new", REEL_SCHED_WAKES_NEW);
	REEL_EACH(event, &meta->events)
		if (reel_event_is_wait_note(*event))
			source->readers.items[(*event)->index].use = REEL_SCHED_WAIT_NOTES;
	if (!reads_wakeups)
		return NULL;
	use(source, meta, REEL_SOFTIRQ_WAKING, REEL_SCHED_WAKES);
	// sched_waking runs as the waker. sched_wakeup can run later, on the woken thread's CPU.
	source->has_wakeups = use(source, meta, "sched:sched_waking", REEL_SCHED_WAKES) ||
			      use(source, meta, "sched:sched_wakeup", REEL_SCHED_WAKES);
	return NULL;
}

void reel_sched_source_release(struct reel_sched_source *source)
{
	reel_vec_release(&source->readers);
}

const struct reel_event *reel_sched_switch_recorder(const struct reel_meta *meta)
{
	REEL_EACH(event, &meta->events)
		if (reel_attr_has(&(*event)->attr, REEL_ATTR_CONTEXT_SWITCH))
			return *event;
	return NULL;
}
