/* Rules about samples: an event that meets a condition, and the rate of such events. */
#include "triggers/trigger_meter.h"
#include "triggers/trigger_sensor.h"

struct binding {
	bool is_meant;
	struct reel_formula *condition; // Owned; or NULL.
};

struct watch {
	struct reel_sensor *sensor;	   // Borrowed.
	REEL_VEC(struct binding) by_event; // By index in the meta.
	uint64_t total;			   // Of a rate: the events so far.
	struct reel_meter meter;
	bool is_metering;
	uint64_t quiet_until;
};

static void free_watch(void *state)
{
	struct watch *watch = state;
	REEL_EACH(binding, &watch->by_event)
		reel_formula_free(binding->condition);
	reel_vec_release(&watch->by_event);
	free(watch);
}

static struct reel_subject subject_of(const struct watch *watch, const struct reel_record *record)
{
	return (struct reel_subject){ .record = record, .tasks = reel_recorder_tasks(watch->sensor->scope->recorder) };
}

static bool matches(const struct watch *watch, const struct reel_record *record)
{
	if (record->type != REEL_RECORD_SAMPLE || record->event->index >= watch->by_event.count)
		return false;
	const struct binding *binding = &watch->by_event.items[record->event->index];
	if (!binding->is_meant || !binding->condition)
		return binding->is_meant;
	struct reel_subject subject = subject_of(watch, record);
	return reel_formula_holds(binding->condition, &subject);
}

/* Single events */

/** Adds "name=value" to the detail. The first number in the condition is the cause's value. */
static struct reel_error *describe_name(const struct watch *watch, const struct reel_record *record, const char *name,
					struct reel_fact *cause, struct reel_buffer *detail)
{
	REEL_AUTO(reel_expr) expr = NULL;
	REEL_AUTO(reel_formula) formula = NULL;
	REEL_TRY(reel_expr_parse(name, &expr));
	REEL_TRY(reel_expr_bind(expr, record->event, NULL, &formula));
	struct reel_subject subject = subject_of(watch, record);
	struct reel_datum datum = reel_formula_value(formula, &subject);
	reel_buffer_printf(detail, " %s=", name);
	reel_datum_print(&datum, detail);
	if (datum.kind == REEL_DATUM_NUMBER && cause->unit == REEL_UNIT_NONE) {
		cause->unit = datum.is_negative ? REEL_UNIT_SIGNED : REEL_UNIT_NUMBER;
		cause->value = datum.number;
	}
	return NULL;
}

static void save_event(struct watch *watch, const struct reel_record *record)
{
	struct reel_firing firing = reel_sensor_firing(watch->sensor, record->key.time);
	firing.cause.pid = reel_sample_pid(record);
	firing.cause.tid = reel_sample_tid(record);
	firing.cause.cpu = reel_sample_cpu(record);

	REEL_LOCAL(reel_buffer) detail = { 0 };
	reel_buffer_text(&detail, record->event->name);
	const struct reel_expr *condition = watch->sensor->rule->condition;
	const char *name;
	// A name that cannot stand alone, such as an array's, is only left out of the description.
	for (size_t i = 0; condition && (name = reel_expr_name(condition, i)); i++)
		reel_error_free(describe_name(watch, record, name, &firing.cause, &detail));
	if (strcmp(reel_buffer_string(&detail), watch->sensor->rule->text) != 0)
		firing.cause.detail = reel_buffer_string(&detail);
	reel_sensor_save(watch->sensor, &firing);
}

static struct reel_error *find_events(void *context, struct reel_batch *batch)
{
	struct watch *watch = context;
	REEL_EACH(record, &batch->records)
		if (matches(watch, record) && reel_sensor_fire(watch->sensor, record->key.time))
			save_event(watch, record);
	return NULL;
}

/* Rates */

static void judge_rate(struct watch *watch, uint64_t time)
{
	const struct reel_trigger_rule *rule = watch->sensor->rule;
	struct reel_meter_reading growth = reel_meter_read(&watch->meter, time, watch->total);
	// Too many events are too many even before the first stretch is over, but too few are not.
	double allowed = (double)rule->threshold * (double)REEL_MAX(growth.time, rule->over) / (double)rule->per;
	bool is_met = rule->is_below ? (double)growth.total < allowed && reel_meter_is_whole(&watch->meter, growth) :
				       (double)growth.total > allowed;
	if (!is_met || time < watch->quiet_until)
		return;
	watch->quiet_until = time + rule->over; // So that no event counts toward two firings.
	if (!reel_sensor_fire(watch->sensor, time))
		return;
	REEL_LOCAL(reel_buffer) detail = { 0 };
	reel_buffer_printf(&detail, "%s in %s", reel_format_count(growth.total).text,
			   reel_format_duration(growth.time).text);
	struct reel_firing firing = reel_sensor_firing(watch->sensor, time);
	firing.cause.unit = REEL_UNIT_PER_SECOND;
	firing.cause.value =
		(uint64_t)((double)growth.total * (double)REEL_SECONDS(1) / (double)REEL_MAX(growth.time, 1));
	firing.cause.detail = reel_buffer_string(&detail);
	reel_sensor_save(watch->sensor, &firing);
}

/** Readings are taken in the records' own time, so a rate does not depend on how they were batched. */
static void pass_time(struct watch *watch, uint64_t time)
{
	// After a jump of the clock there is nothing to learn from each step.
	if (!watch->is_metering || reel_sub_saturating(time, watch->meter.due) > REEL_HOUR)
		reel_meter_start(&watch->meter, watch->sensor->rule->over, time, watch->total);
	watch->is_metering = true;
	while (watch->meter.due <= time)
		judge_rate(watch, watch->meter.due);
}

static struct reel_error *count_events(void *context, struct reel_batch *batch)
{
	struct watch *watch = context;
	REEL_EACH(record, &batch->records) {
		if (!matches(watch, record))
			continue;
		pass_time(watch, record->key.time);
		// A counter's sample stands for a period of events. A tracepoint's period can be a weight.
		watch->total += record->event->attr.type == PERF_TYPE_TRACEPOINT ? 1 : reel_sample_period(record);
	}
	if (batch->is_last && watch->is_metering && !watch->sensor->rule->is_below) {
		pass_time(watch, batch->watermark - 1);
		judge_rate(watch, batch->watermark - 1); // The last step is cut short.
	}
	return NULL;
}

static struct reel_error *tick_rate(void *context, uint64_t watermark)
{
	struct watch *watch = context;
	struct reel_recorder_status status;
	reel_recorder_status(watch->sensor->scope->recorder, &status);
	// Silence means nothing while the events are off.
	if (status.state != REEL_RECORDER_RECORDING && watch->sensor->rule->is_below)
		watch->is_metering = false;
	else if (watermark >= status.start_time)
		pass_time(watch, watermark);
	return NULL;
}

static struct reel_error *bind_events(struct watch *watch, const struct reel_meta *meta)
{
	const struct reel_trigger_rule *rule = watch->sensor->rule;
	REEL_TRY_ALLOC(reel_vec_resize(&watch->by_event, meta->events.count));
	bool has_any = false;
	REEL_EACH(event, &meta->events) {
		struct binding *binding = &watch->by_event.items[(*event)->index];
		binding->is_meant = !reel_event_is_fact(*event) && reel_trigger_rule_means_event(rule, (*event)->name);
		has_any |= binding->is_meant;
		if (binding->is_meant && rule->condition)
			REEL_TRY(reel_expr_bind(rule->condition, *event, NULL, &binding->condition));
	}
	if (!has_any)
		return reel_error_new(REEL_ERR_USAGE, "no recorded event is named '%s'", rule->subject);
	return NULL;
}

struct reel_error *reel_sensor_watch_events(struct reel_sensor *sensor)
{
	struct watch *watch = calloc(1, sizeof *watch);
	REEL_TRY_ALLOC(watch);
	watch->sensor = sensor;
	sensor->state = watch;
	sensor->free_state = free_watch;
	REEL_TRY(bind_events(watch, reel_recorder_meta(sensor->scope->recorder)));
	bool is_rate = sensor->rule->kind == REEL_FACT_RATE;
	struct reel_recorder_hook hook = {
		.context = watch,
		.stage = is_rate ? count_events : find_events,
		.tick = is_rate ? tick_rate : NULL,
	};
	return reel_recorder_add_hook(sensor->scope->recorder, &hook);
}
