/* Rules about a span that lasts too long. The span stage finds those, open ones included. */
#include "format/span_fields.h"
#include "triggers/trigger_sensor.h"

struct watch {
	struct reel_sensor *sensor;	// Borrowed.
	const struct reel_event *event; // Borrowed; span:NAME.
	struct reel_formula *condition; // Owned; or NULL.
	bool needs_end;			// The condition names a field that an open span lacks.
	struct reel_buffer sample;
};

static void free_watch(void *state)
{
	struct watch *watch = state;
	reel_table_release(&watch->sensor->gate.slow_spans);
	reel_formula_free(watch->condition);
	reel_buffer_release(&watch->sample);
	free(watch);
}

/** An open span has no sample yet, so the condition is shown one that is made for it. */
static bool meets_condition(struct watch *watch, const struct reel_span_alert *alert)
{
	if (!watch->condition)
		return true;
	uint8_t payload[REEL_SPAN_MAX_PAYLOAD];
	struct reel_sample sample = {
		.origin = { .pid = alert->pid, .tid = alert->tid, .cpu = alert->cpu, .time = alert->span.end },
		.period = alert->span.end - alert->span.start,
		.raw = { payload, reel_span_encode(&alert->span, payload) },
	};
	struct reel_sample source;
	if (alert->stack && reel_sample_decode(alert->stack, &source)) {
		sample.misc = source.misc;
		sample.ip = source.ip;
		sample.callchain = source.callchain;
		sample.user_regs = source.user_regs;
		sample.user_stack = source.user_stack;
	}
	struct reel_record record;
	watch->sample.size = 0;
	if (!reel_sample_encode(watch->event, &sample, &watch->sample) ||
	    reel_record_frame(watch->event->meta, watch->sample.data, watch->sample.size, &record) != REEL_FRAME_OK)
		return true; // One snapshot too many is the smaller harm.
	struct reel_subject subject = { .record = &record,
					.tasks = reel_recorder_tasks(watch->sensor->scope->recorder) };
	return reel_formula_holds(watch->condition, &subject);
}

static void save_span(struct watch *watch, const struct reel_span_alert *alert, uint64_t time)
{
	struct reel_task task;
	reel_tasks_find(reel_recorder_tasks(watch->sensor->scope->recorder), alert->pid, alert->tid, REEL_KEY_LAST,
			&task);
	REEL_LOCAL(reel_buffer) detail = { 0 };
	reel_buffer_text(&detail, task.comm ? task.comm : "");
	if (detail.size && alert->span.label.size)
		reel_buffer_text(&detail, ", ");
	reel_buffer_add(&detail, alert->span.label.data, alert->span.label.size);
	reel_span_print_fields(watch->event, &alert->span, &detail);

	struct reel_firing firing = reel_sensor_firing(watch->sensor, time);
	firing.span = alert->serial;
	firing.span_start = alert->span.start;
	firing.cause.unit = REEL_UNIT_NS;
	firing.cause.value = alert->span.end - alert->span.start;
	firing.cause.is_open = !alert->is_last || alert->span.open_end;
	firing.cause.pid = alert->pid;
	firing.cause.tid = alert->tid;
	firing.cause.cpu = alert->cpu;
	firing.cause.detail = reel_buffer_string(&detail);
	reel_sensor_save(watch->sensor, &firing);
}

/** PostgreSQL and others wait for a lock in timed pieces, and only the end of the last one shows who held it. */
static void note_timeout(const struct watch *watch, const struct reel_span_alert *alert)
{
	struct reel_gate *gate = &watch->sensor->gate;
	struct reel_bytes kind = alert->span.label;
	if (reel_span_flavor(watch->event) != REEL_SPAN_STALL || kind.size != strlen("lock") ||
	    memcmp(kind.data, "lock", kind.size) != 0)
		return;
	if (alert->span.interrupt) {
		gate->timed_out_tid = alert->tid;
		gate->timed_out_passed = alert->span.start + watch->sensor->rule->threshold;
	} else if (alert->tid == gate->timed_out_tid) {
		gate->timed_out_passed = 0;
	}
}

static void on_alert(void *context, const struct reel_span_alert *alert)
{
	struct watch *watch = context;
	struct reel_sensor *sensor = watch->sensor;
	// When it passed the threshold, not when we noticed: that depends on how the records were batched.
	uint64_t time = watch->needs_end ? alert->span.end : alert->span.start + sensor->rule->threshold;
	bool is_due = watch->needs_end ? alert->is_last && !alert->span.open_end : alert->is_first;
	// The span's end may have come while the events were off.
	bool is_in_doubt = alert->span.start < sensor->pause.end && time > sensor->pause.start;
	bool meets_rule = is_due && !is_in_doubt && meets_condition(watch, alert);
	if (meets_rule && reel_sensor_fire(sensor, time))
		save_span(watch, alert, time);
	if (alert->is_last) {
		note_timeout(watch, alert);
		reel_table_remove(&sensor->gate.slow_spans, alert->serial);
		reel_firings_span_ended(sensor->firings, &sensor->gate, alert->serial, alert->span.end,
					alert->span.open_end);
	} else if (meets_rule || watch->needs_end) {
		// If memory runs out, snapshots do not wait for this span.
		union reel_value *passed = reel_table_put(&sensor->gate.slow_spans, alert->serial);
		if (passed)
			passed->number = alert->span.start + sensor->rule->threshold;
	}
}

static bool comes_with_end(enum reel_span_flavor flavor, const char *field)
{
	if (!strcmp(field, "end") || !strcmp(field, "duration") || !strcmp(field, "@period"))
		return true;
	if (flavor == REEL_SPAN_OFFCPU)
		return !strcmp(field, "waker") || !strcmp(field, "waker_pid") || !strcmp(field, "by_interrupt") ||
		       !strcmp(field, "interrupt") || !strcmp(field, "cpu_wait");
	return flavor == REEL_SPAN_SYSCALL && !strcmp(field, "ret");
}

struct reel_error *reel_sensor_watch_span(struct reel_sensor *sensor)
{
	const struct reel_trigger_rule *rule = sensor->rule;
	struct watch *watch = calloc(1, sizeof *watch);
	REEL_TRY_ALLOC(watch);
	watch->sensor = sensor;
	sensor->state = watch;
	sensor->free_state = free_watch;

	REEL_EACH(event, &reel_recorder_meta(sensor->scope->recorder)->events)
		if (reel_span_role(*event) == REEL_ROLE_SPAN && !strcmp(reel_span_name(*event), rule->subject))
			watch->event = *event;
	if (!watch->event || !sensor->scope->spans)
		return reel_error_new(REEL_ERR_USAGE, "there is no span '%s'; define it with --span", rule->subject);
	if (rule->condition)
		REEL_TRY(reel_expr_bind(rule->condition, watch->event, NULL, &watch->condition));
	const char *field;
	for (size_t i = 0; rule->condition && (field = reel_expr_name(rule->condition, i)); i++)
		watch->needs_end |= comes_with_end(reel_span_flavor(watch->event), field) ||
				    reel_span_field_needs_end(watch->event, field);
	return reel_spans_watch(sensor->scope->spans, rule->subject, rule->threshold, on_alert, watch);
}
