#include "export/perfetto_sched.h"

#include "export/proto.h"

enum { PACKET_FTRACE = 1 };
enum { BUNDLE_CPU = 1, BUNDLE_EVENT = 2 };
enum { EVENT_TIME = 1, EVENT_PID = 2, EVENT_SWITCH = 4, EVENT_WAKING = 20 };
enum { PREV_COMM = 1, PREV_PID, PREV_PRIO, PREV_STATE, NEXT_COMM, NEXT_PID, NEXT_PRIO };
enum { STATE_RUNNABLE = 0, STATE_SLEEPING = 1, USUAL_PRIO = 120, MOST_FIELDS = 7 };

/** The tracepoint's fields, in the order of the message's field numbers. */
static const char *const switch_fields[MOST_FIELDS] = { "prev_comm", "prev_pid", "prev_prio", "prev_state",
							"next_comm", "next_pid", "next_prio" };
static const char *const waking_fields[MOST_FIELDS] = { "comm", "pid", "prio", "success", "target_cpu" };

/** How the samples of one event are converted. */
struct conversion {
	uint32_t message; // 0: they are not.
	const struct reel_field *fields[MOST_FIELDS];
};

struct input {
	REEL_VEC(struct conversion) events;
	/** In a recording of some processes, only switch records tell when those return to a CPU. */
	bool has_switch_records;
};

struct reel_perfetto_sched {
	const struct reel_recording *recording; // Borrowed.
	REEL_VEC(struct input) inputs;
	struct reel_table states; // By tid: from the sample that precedes its switch record.
};

static struct conversion plan_conversion(const struct reel_event *event, bool has_waking)
{
	struct conversion conversion = { 0 };
	const struct reel_tracepoint *tracepoint = event->tracepoint;
	if (!tracepoint || strcmp(tracepoint->system, "sched") != 0)
		return conversion;
	if (strcmp(tracepoint->name, "sched_switch") == 0)
		conversion.message = EVENT_SWITCH;
	else if (strcmp(tracepoint->name, has_waking ? "sched_waking" : "sched_wakeup") == 0 ||
		 strcmp(tracepoint->name, "sched_wakeup_new") == 0)
		conversion.message = EVENT_WAKING;
	const char *const *names = conversion.message == EVENT_SWITCH ? switch_fields : waking_fields;
	for (size_t i = 0; i < MOST_FIELDS && names[i]; i++)
		conversion.fields[i] = reel_tracepoint_field(tracepoint, names[i]);
	return conversion;
}

static bool plan_input(struct input *input, const struct reel_meta *meta)
{
	bool has_waking = false;
	REEL_EACH(slot, &meta->events) {
		const struct reel_event *event = *slot;
		has_waking |= event->tracepoint && strcmp(event->tracepoint->name, "sched_waking") == 0;
		input->has_switch_records |=
			reel_attr_has(&event->attr, REEL_ATTR_CONTEXT_SWITCH) && event->layout.trailer_cpu;
	}
	REEL_EACH(event, &meta->events)
		if (!reel_vec_push(&input->events, plan_conversion(*event, has_waking)))
			return false;
	return true;
}

struct reel_perfetto_sched *reel_perfetto_sched_new(const struct reel_recording *recording)
{
	struct reel_perfetto_sched *sched = calloc(1, sizeof *sched);
	bool ok = sched && reel_vec_resize(&sched->inputs, recording->parts.count);
	for (size_t i = 0; ok && i < recording->parts.count; i++)
		ok = plan_input(&sched->inputs.items[i], recording->parts.items[i].input->meta);
	if (!ok) {
		reel_perfetto_sched_free(sched);
		return NULL;
	}
	sched->recording = recording;
	return sched;
}

/** The messages that enclose an event's own, outermost first. */
struct nest {
	size_t starts[4];
};

static struct nest open_event(struct reel_buffer *out, const struct reel_row *row, uint32_t tid, uint32_t message)
{
	struct nest nest;
	nest.starts[0] = reel_proto_open(out, REEL_PERFETTO_PACKET);
	nest.starts[1] = reel_proto_open(out, PACKET_FTRACE);
	reel_proto_number(out, BUNDLE_CPU, row->cpu);
	nest.starts[2] = reel_proto_open(out, BUNDLE_EVENT);
	reel_proto_number(out, EVENT_TIME, row->record->key.time);
	reel_proto_number(out, EVENT_PID, tid == REEL_NO_ID ? 0 : tid);
	nest.starts[3] = reel_proto_open(out, message);
	return nest;
}

static void close_event(struct reel_buffer *out, struct nest nest)
{
	for (size_t i = REEL_COUNT(nest.starts); i--;)
		reel_proto_close(out, nest.starts[i]);
}

static void convert_sample(struct reel_buffer *out, const struct reel_row *row, const struct conversion *conversion)
{
	struct reel_bytes raw = reel_sample_raw(row->record), text;
	struct nest nest = open_event(out, row, row->tid, conversion->message);
	for (uint32_t i = 0; i < MOST_FIELDS; i++) {
		const struct reel_field *field = conversion->fields[i];
		bool is_name = i + 1 == PREV_COMM || (conversion->message == EVENT_SWITCH && i + 1 == NEXT_COMM);
		uint64_t number;
		if (field && is_name && reel_field_bytes(field, raw, &text))
			reel_proto_text(out, i + 1, (const char *)text.data, text.size);
		else if (field && !is_name && reel_field_number(field, raw, &number))
			reel_proto_number(out, i + 1, number);
	}
	close_event(out, nest);
}

static void remember_state(struct reel_perfetto_sched *sched, const struct reel_row *row,
			   const struct conversion *conversion, struct reel_buffer *out)
{
	const struct reel_field *field = conversion->fields[PREV_STATE - 1];
	uint64_t state;
	if (!field || !reel_field_number(field, reel_sample_raw(row->record), &state))
		return;
	union reel_value *stored = reel_table_put(&sched->states, row->tid);
	if (stored)
		stored->number = state;
	out->failed |= !stored;
}

static void put_task(const struct reel_perfetto_sched *sched, struct reel_buffer *out, const struct reel_row *row,
		     uint32_t comm_field, uint32_t pid, uint32_t tid)
{
	reel_proto_string(out, comm_field, tid ? reel_thread_name(sched->recording, row->record, pid, tid) : "swapper");
	reel_proto_int32(out, comm_field + 1, tid);
	reel_proto_number(out, comm_field + 2, USUAL_PRIO);
}

/** A record of one task does not name the other. That is shown as idle. */
static void convert_record(struct reel_perfetto_sched *sched, const struct reel_row *row, struct reel_buffer *out)
{
	uint16_t misc = reel_record_misc(row->record);
	bool is_leaving = misc & REEL_MISC_SWITCH_OUT;
	uint32_t other_pid = 0, other_tid = 0;
	if (row->record->type == REEL_RECORD_SWITCH_CPU_WIDE) {
		if (!is_leaving)
			return;
		struct reel_cursor body = reel_record_body(row->record);
		other_pid = reel_cursor_u32(&body);
		other_tid = reel_cursor_u32(&body);
	}
	uint64_t state = !is_leaving || misc & REEL_MISC_SWITCH_PREEMPTED ? STATE_RUNNABLE : STATE_SLEEPING;
	const union reel_value *sampled = is_leaving ? reel_table_find(&sched->states, row->tid) : NULL;
	if (sampled) {
		state = sampled->number;
		reel_table_remove(&sched->states, row->tid);
	}
	struct nest nest = open_event(out, row, is_leaving ? row->tid : 0, EVENT_SWITCH);
	put_task(sched, out, row, is_leaving ? PREV_COMM : NEXT_COMM, row->pid, row->tid);
	put_task(sched, out, row, is_leaving ? NEXT_COMM : PREV_COMM, other_pid, other_tid);
	reel_proto_number(out, PREV_STATE, state);
	close_event(out, nest);
}

void reel_perfetto_sched_add(struct reel_perfetto_sched *sched, const struct reel_row *row, struct reel_buffer *out)
{
	const struct input *input = &sched->inputs.items[row->event->input];
	uint32_t type = row->record->type;
	if (row->cpu >= REEL_MAX_CPUS || !reel_time_is_real(row->record->key.time) || row->event != row->record->event)
		return;
	if (input->has_switch_records && (type == REEL_RECORD_SWITCH || type == REEL_RECORD_SWITCH_CPU_WIDE))
		convert_record(sched, row, out);
	const struct conversion *conversion = &input->events.items[row->event->index];
	if (type != REEL_RECORD_SAMPLE || !conversion->message)
		return;
	if (conversion->message == EVENT_SWITCH && input->has_switch_records)
		remember_state(sched, row, conversion, out);
	else
		convert_sample(out, row, conversion);
}

void reel_perfetto_sched_free(struct reel_perfetto_sched *sched)
{
	if (!sched)
		return;
	REEL_EACH(input, &sched->inputs)
		reel_vec_release(&input->events);
	reel_vec_release(&sched->inputs);
	reel_table_release(&sched->states);
	free(sched);
}
