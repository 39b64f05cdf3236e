/* The span stage while recording. */
#include "spans/span_open.h"
#include "spans/span_set.h"
#include "spans/spans.h"

struct reel_error *reel_spans_for_live(const struct reel_live_spans *live, struct reel_spans **spans)
{
	REEL_AUTO(reel_spans) made = NULL;
	REEL_TRY(reel_spans_new(live->definitions, live->count, &live->options, 1, &made));
	made->observer = live->observer;
	made->finds_losses_by_batch = true;
	struct reel_span_port *port = &made->ports.items[0];
	port->meta = live->meta;
	port->source.tasks = live->tasks;
	REEL_TRY(reel_spans_add_engine(made, &port->engine));
	port->engine->drops_foreign = !live->system_wide;
	struct reel_sched_scope *scope = &port->engine->sched.scope;
	reel_sched_scope_read(scope, live->meta);
	if (!live->system_wide)
		scope->tasks = reel_sched_switch_recorder(live->meta) ? REEL_SCHED_SWITCHING_TASKS :
									REEL_SCHED_DESCRIBED_TASKS;
	REEL_TRY(reel_spans_bind(made, live->definitions, live->count));
	*spans = REEL_TAKE(made);
	return NULL;
}

static struct reel_error *keep_unless_foreign(struct reel_spans *spans, const struct reel_record *record)
{
	struct reel_span_engine *engine = spans->engines.items[0];
	if (!engine->drop_record)
		return reel_span_output_pass(&spans->output, record);
	engine->drop_record = false;
	return NULL;
}

static struct reel_error *run(void *context, struct reel_batch *batch)
{
	struct reel_spans *spans = context;
	struct reel_span_engine *engine = spans->engines.items[0];
	bool tells_time = batch->watermark && batch->watermark < REEL_FAKE_TIME;
	if (tells_time)
		engine->end = batch->watermark;
	REEL_TRY(reel_spans_process(spans, batch, keep_unless_foreign));
	REEL_EACH(rule, &engine->rules)
		reel_span_alert_overdue(rule, tells_time ? batch->watermark : engine->sched.now.time);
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

bool reel_spans_name_thread(const struct reel_spans *spans, uint32_t tid)
{
	const struct reel_span_thread *thread = reel_table_get(&spans->engines.items[0]->sched.threads, tid);
	return thread && thread->spans;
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
