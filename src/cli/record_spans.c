#include "cli/record_spans.h"

#include <unistd.h>

#include "base/units.h"
#include "cli/console.h"
#include "spans/span_loop.h"

static struct reel_stack_options stacks_for(const struct reel_span_need *need, struct reel_stack_options usual,
					    struct reel_stack_options asked)
{
	if (need->stack)
		return usual;
	return need->stack_if_asked && asked.mode ? asked : (struct reel_stack_options){ .mode = REEL_CALL_GRAPH_NONE };
}

/** --explain opens these itself, for all tasks and without stacks. */
static bool is_of_scheduler(const char *event)
{
	return !strcmp(event, "sched:sched_switch") || !strcmp(event, "sched:sched_waking") ||
	       !strcmp(event, "sched:sched_wakeup_new");
}

struct reel_error *reel_record_spans_plan(struct reel_record_spans *live, struct reel_record_options *options)
{
	struct reel_capture_options *capture = &options->capture;
	if (!options->spans.count)
		return NULL;
	live->is_system_wide =
		!capture->pids && !capture->tids && !capture->cgroups && (capture->all_cpus || capture->cpus);
	REEL_TRY(reel_spans_needs(options->spans.items, options->spans.count, live->is_system_wide, &live->needs));
	// The default event stays: time on and off the CPU are read together.
	struct reel_stack_options stacks = capture->stacks;
	stacks.mode = stacks.mode ?: REEL_CALL_GRAPH_FP;
	struct reel_event_request usual = { .stacks = live->needs.sample_stacks ? stacks : capture->stacks };
	REEL_TRY_ALLOC(options->events.count || reel_vec_push(&options->events, usual));
	// Only switch records tell which tasks are in a cgroup, and when one goes on to a CPU that is not recorded.
	bool needs_switches = (live->needs.switch_records && !options->explain) || capture->cpus;
	REEL_EACH(need, &live->needs.events)
		needs_switches |= need->cpu_wide && capture->cgroups;
	live->has_private_switches = needs_switches && !capture->switch_events;
	capture->switch_events |= needs_switches;
	capture->feeds_spans = true;
	REEL_EACH(need, &live->needs.events) {
		if (options->explain && is_of_scheduler(need->event))
			continue;
		if (need->only_loop_calls && !live->loop_filter.size)
			reel_loop_filter(&live->loop_filter);
		struct reel_event_request request = {
			.text = need->event,
			.filter = need->only_loop_calls && live->loop_filter.size ?
					  reel_buffer_string(&live->loop_filter) :
					  NULL,
			.stacks = stacks_for(need, stacks, capture->stacks),
			.cpu_wide = need->cpu_wide,
			.task_field = need->task_field,
			.optional = need->without,
			.implied = true,
		};
		REEL_TRY_ALLOC(reel_vec_push(&options->events, request));
	}
	return NULL;
}

static struct reel_error *run_stage(void *context, struct reel_batch *batch)
{
	const struct reel_record_spans *live = context;
	return live->stage.run(live->stage.context, batch);
}

static struct reel_error *on_loss(void *context, struct reel_range range, uint32_t cpu)
{
	const struct reel_record_spans *live = context;
	return reel_spans_expect_loss(live->spans, range, cpu);
}

static struct reel_error *on_start(void *context)
{
	const struct reel_record_spans *live = context;
	struct reel_recorder_status status;
	reel_recorder_status(live->recorder, &status);
	reel_spans_start(live->spans, status.start_time);
	return NULL;
}

/** Whether only spans asked for the event. A request with a pattern may have meant it. */
static bool is_private(const struct reel_record_spans *live, const struct reel_record_options *options,
		       const struct reel_event *event)
{
	const char *colon = strchr(event->name, ':');
	bool is_needed = false;
	REEL_EACH(request, &options->events) {
		bool is_ours = false;
		REEL_EACH(need, &live->needs.events)
			is_ours |= request->text == need->event;
		if (is_ours)
			is_needed |= reel_event_matches(event, request->text);
		else if (request->text &&
			 (strstr(request->text, colon ? colon + 1 : event->name) || strpbrk(request->text, "*?[")))
			return false;
	}
	return is_needed;
}

static struct reel_error *add_open_spans(void *context, struct reel_range range, struct reel_buffer *records)
{
	struct reel_record_spans *live = context;
	reel_batch_reset(&live->edge);
	REEL_TRY(reel_spans_cut(live->spans, range.end, &live->edge));
	REEL_EACH(record, &live->edge.records)
		reel_buffer_add(records, record->data, record->size);
	return NULL;
}

struct reel_error *reel_record_spans_attach(struct reel_record_spans *live, const struct reel_record_options *options,
					    struct reel_recorder *recorder)
{
	if (!options->spans.count)
		return NULL;
	struct reel_live_spans wanted = {
		.definitions = options->spans.items,
		.count = options->spans.count,
		.options = options->span_options,
		.meta = reel_recorder_meta(recorder),
		.tasks = reel_recorder_tasks(recorder),
		.observer = reel_console(),
		.system_wide = live->is_system_wide,
		.cgroups = options->capture.cgroups,
		.cpus = options->capture.cpus,
		.excluded_pid = options->capture.exclude_self ? (uint32_t)getpid() : 0,
		.has_private_switches = live->has_private_switches,
		// The events that only spans need would fill the window that --min-duration is meant to save.
		.drops_private = options->span_options.min_duration && options->settings.window,
	};
	REEL_LOCAL_VEC(bool) private_events = { 0 };
	REEL_EACH(event, &wanted.meta->events)
		REEL_TRY_ALLOC(reel_vec_push(&private_events, is_private(live, options, *event)));
	wanted.is_private = private_events.items;
	const struct reel_event *wakes = reel_meta_match_event(wanted.meta, "sched:sched_waking");
	if (wakes && wakes->attr.sample_type & PERF_SAMPLE_CALLCHAIN) {
		REEL_TRY(reel_landmarks_load(&live->landmarks));
		wanted.options.kernel_names = (struct reel_kernel_names){ reel_landmarks_name, &live->landmarks };
	}
	live->recorder = recorder;
	REEL_EACH(need, &live->needs.events)
		if (need->without && *need->without && !reel_meta_find_event(wanted.meta, need->event))
			reel_note(reel_console(), "%s", need->without);
	REEL_TRY(reel_spans_for_live(&wanted, &live->spans));
	live->stage = reel_spans_stage(live->spans);
	return reel_recorder_add_hook(recorder, &(struct reel_recorder_hook){ .context = live,
									      .stage = run_stage,
									      .edge = add_open_spans,
									      .started = on_start,
									      .loss = on_loss });
}

void reel_record_spans_summarize(const struct reel_record_spans *live)
{
	for (size_t i = 0; live->spans && i < reel_spans_count(live->spans); i++) {
		struct reel_span_counts counts = reel_spans_counts(live->spans, i);
		if (counts.unmatched_starts || counts.unmatched_ends)
			reel_note(reel_console(), "%s: %s spans; unmatched: %s starts, %s ends", counts.name,
				  reel_format_count(counts.matched).text,
				  reel_format_count(counts.unmatched_starts).text,
				  reel_format_count(counts.unmatched_ends).text);
	}
}

void reel_record_spans_release(struct reel_record_spans *live)
{
	reel_spans_free(REEL_TAKE(live->spans));
	reel_span_needs_release(&live->needs);
	reel_buffer_release(&live->loop_filter);
	reel_batch_release(&live->edge);
	reel_vec_release(&live->landmarks);
}
