/* The span stage while recording. */
#include <unistd.h>

#include "format/unmatched_notes.h"
#include "spans/span_open.h"
#include "spans/span_set.h"
#include "spans/spans.h"

struct reel_error *reel_spans_for_live(const struct reel_live_spans *live, struct reel_spans **spans)
{
	REEL_AUTO(reel_spans) made = NULL;
	REEL_TRY(reel_spans_new(live->definitions, live->count, &live->options, 1, &made));
	made->options.recorder_pid = (uint32_t)getpid();
	made->observer = live->observer;
	made->finds_losses_by_batch = true;
	struct reel_span_port *port = &made->ports.items[0];
	port->meta = live->meta;
	port->source.tasks = live->tasks;
	REEL_TRY(reel_spans_add_engine(made, &port->engine));
	port->engine->drops_foreign = !live->system_wide;
	struct reel_sched_scope *scope = &port->engine->sched.scope;
	reel_sched_scope_read(scope, live->meta);
	reel_ranges_release(&scope->cpus);
	if (live->cpus)
		REEL_TRY(reel_ranges_parse(&scope->cpus, live->cpus, REEL_MAX_CPUS - 1));
	scope->misses_cpus = live->cpus && !reel_sched_switch_recorder(live->meta);
	scope->is_cgroup = live->cgroups;
	scope->has_children |= scope->is_cgroup;
	if (live->cgroups)
		made->cgroup = (struct reel_span_cgroup){ .list = live->cgroups,
							  .mount = reel_cgroup_mount_find("perf_event") };
	scope->excluded_pid = live->excluded_pid;
	for (size_t i = 0; live->is_private && i < live->meta->events.count; i++)
		REEL_TRY_ALLOC(reel_vec_push(&made->is_private, live->is_private[i]));
	made->has_private_switches = live->has_private_switches;
	made->drops_private = live->drops_private;
	if (!live->system_wide)
		scope->tasks = reel_sched_switch_recorder(live->meta) ? REEL_SCHED_SWITCHING_TASKS :
									REEL_SCHED_DESCRIBED_TASKS;
	REEL_TRY(reel_spans_bind(made, live->definitions, live->count));
	if (live->meta->events.items[0]->layout.id)
		REEL_TRY(reel_fact_event_declare(live->meta, REEL_UNMATCHED_EVENT, 0));
	*spans = REEL_TAKE(made);
	return NULL;
}

void reel_spans_start(struct reel_spans *spans, uint64_t time)
{
	spans->engines.items[0]->sched.begin = time;
}

struct reel_error *reel_spans_expect_loss(struct reel_spans *spans, struct reel_range range, uint32_t cpu)
{
	struct reel_sched *sched = &spans->engines.items[0]->sched;
	reel_sched_drop_past_losses(sched);
	struct reel_sched_loss loss = { REEL_MIN(range.start, range.end - 1), range.end, cpu };
	REEL_TRY_ALLOC(reel_vec_push(&sched->losses.stretches, loss));
	reel_sched_losses_settle(&sched->losses);
	return NULL;
}

static bool is_private(const struct reel_spans *spans, const struct reel_event *event)
{
	return event->index < spans->is_private.count && spans->is_private.items[event->index];
}

static bool is_by_outsider(const struct reel_span_port *port, const struct reel_record *sample)
{
	return reel_sched_is_outsider(&port->engine->sched, &port->source, reel_sample_pid(sample),
				      reel_sample_tid(sample));
}

/** Whether a wake-up is of a recorded thread. */
static bool wakes_target(const struct reel_span_port *port, const struct reel_record *sample)
{
	const struct reel_sched *sched = &port->engine->sched;
	const struct reel_field *field = port->source.readers.items[sample->event->index].fields.pid;
	uint32_t tid = reel_pid_map_local(&sched->pids, reel_sched_id(field, reel_sample_raw(sample)));
	return tid != REEL_NO_ID && !reel_sched_is_outsider(sched, &port->source, REEL_NO_ID, tid);
}

static struct reel_error *keep_sample(struct reel_spans *spans, const struct reel_record *sample)
{
	const struct reel_span_port *port = &spans->ports.items[0];
	const struct reel_sched_scope *scope = &port->engine->sched.scope;
	enum reel_sched_use use = reel_sched_use_of(&port->source, sample->event);
	if (use >= REEL_SCHED_WAKES && port->engine->drops_foreign && is_by_outsider(port, sample)) {
		uint32_t tid = reel_sample_tid(sample);
		bool is_relevant = wakes_target(port, sample);
		if (!is_relevant && is_private(spans, sample->event))
			return NULL;
		if (is_relevant && !scope->is_cgroup && tid && tid != REEL_NO_ID)
			REEL_TRY(reel_outsiders_name(&spans->outsiders, sample, &spans->output));
	}
	if ((spans->drops_private && is_private(spans, sample->event)) ||
	    (!reel_event_is_fact(sample->event) &&
	     (!reel_sched_scope_has_cpu(scope, reel_sample_cpu(sample)) ||
	      (scope->excluded_pid && reel_sample_pid(sample) == scope->excluded_pid))))
		return NULL;
	return reel_span_output_pass(&spans->output, sample);
}

/** Spans need events from beyond the target. Those go no further than this stage. */
static struct reel_error *keep_unless_foreign(struct reel_spans *spans, const struct reel_record *record)
{
	struct reel_span_engine *engine = spans->engines.items[0];
	if (engine->drop_record) {
		engine->drop_record = false;
		return NULL;
	}
	if (record->type == REEL_RECORD_SAMPLE)
		return keep_sample(spans, record);
	if ((record->type == REEL_RECORD_SWITCH || record->type == REEL_RECORD_SWITCH_CPU_WIDE) &&
	    ((spans->drops_private && spans->has_private_switches) ||
	     (engine->sched.scope.cpus.ranges.count &&
	      !reel_sched_scope_has_cpu(&engine->sched.scope, reel_record_origin(record).cpu))))
		return NULL;
	return reel_span_output_pass(&spans->output, record);
}

/** Appends a note if events of the rule have gone unmatched that no written span shows. */
static struct reel_error *note_unmatched(const struct reel_span_port *port, struct reel_span_rule *rule,
					 struct reel_batch *batch)
{
	const struct reel_unmatched_note note = {
		rule->definition->name,
		reel_sub_saturating(rule->counts.unmatched_starts, rule->shown.starts + rule->noted.starts),
		reel_sub_saturating(rule->counts.unmatched_ends, rule->shown.ends + rule->noted.ends),
	};
	const struct reel_event *event =
		note.starts || note.ends ? reel_meta_find_event(port->meta, REEL_UNMATCHED_EVENT) : NULL;
	if (!event)
		return NULL;
	rule->noted.starts += note.starts;
	rule->noted.ends += note.ends;
	uint64_t time = REEL_MAX(port->engine->sched.now.time, reel_sub_saturating(port->engine->end, 1));
	REEL_LOCAL(reel_buffer) bytes = { .swap = port->meta->swap };
	REEL_TRY_ALLOC(reel_unmatched_note_encode(event, &note, time, &bytes));
	return reel_batch_add_copy(
		batch, (struct reel_record){
			       bytes.data, event, { time, UINT64_MAX }, (uint32_t)bytes.size, REEL_RECORD_SAMPLE });
}

static struct reel_error *run(void *context, struct reel_batch *batch)
{
	struct reel_spans *spans = context;
	struct reel_span_engine *engine = spans->engines.items[0];
	bool tells_time = batch->watermark && batch->watermark < REEL_FAKE_TIME;
	if (tells_time)
		engine->end = batch->watermark;
	REEL_TRY(reel_spans_process(spans, batch, keep_unless_foreign));
	if (tells_time && batch->watermark >= engine->sched.next_alarm) // A loss may have begun since the last record.
		REEL_TRY(reel_span_engine_advance(engine, batch->watermark));
	if (tells_time && spans->cgroup.list)
		REEL_TRY(reel_span_cgroup_check(&spans->cgroup, &engine->sched, &spans->ports.items->source,
						batch->watermark));
	REEL_EACH(rule, &engine->rules) {
		REEL_TRY(note_unmatched(spans->ports.items, rule, batch));
		reel_span_alert_overdue(engine, rule, tells_time ? batch->watermark : engine->sched.now.time);
	}
	return NULL;
}

struct reel_stage reel_spans_stage(struct reel_spans *spans)
{
	return (struct reel_stage){ .run = run, .context = spans, .is_serial = true };
}

struct reel_error *reel_spans_cut(struct reel_spans *spans, uint64_t edge, struct reel_batch *batch)
{
	spans->output.batch = batch;
	spans->output.records = &batch->records;
	return reel_span_engine_cut(spans->engines.items[0], edge, reel_sub_saturating(edge, 1), false);
}

struct reel_error *reel_spans_watch(struct reel_spans *spans, const char *name, uint64_t threshold,
				    reel_span_alert_fn *alert, void *context)
{
	REEL_EACH(rule, &spans->engines.items[0]->rules) {
		if (strcmp(rule->definition->name, name) != 0)
			continue;
		if (rule->watches.count == REEL_SPAN_MAX_WATCHES)
			return reel_error_new(REEL_ERR_LIMIT, "a span can have at most %d triggers",
					      REEL_SPAN_MAX_WATCHES);
		REEL_TRY_ALLOC(
			reel_vec_push(&rule->watches, (struct reel_span_watch){ threshold, alert, context, NULL }));
		return NULL;
	}
	return reel_error_new(REEL_ERR_USAGE, "no span is named %s; define it with --span", name);
}
