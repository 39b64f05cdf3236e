/* script's pass: which records are shown, with which time, and under which event. */
#include "text/script.h"

#include "format/counters.h"
#include "format/event_lookup.h"
#include "text/printer.h"
#include "text/script_line.h"
#include "text/text.h"

struct input {
	REEL_VEC(struct reel_script_event) events;
};

/** The times of the first record shown, and of the last one shown before a batch. Each is 0 until there is one. */
struct times {
	uint64_t first, previous;
};

struct script {
	const struct reel_script_options *options; // Borrowed.
	const struct reel_query *query;		   // Borrowed.
	struct reel_payloads *payloads;		   // Owned.
	struct reel_printer *printer;		   // Owned.
	struct reel_script_thread *threads;	   // Owned.
	unsigned thread_count;
	REEL_VEC(struct input) inputs;
	struct times times;
	REEL_VEC(struct times) batch_times;	   // By the thread that carries the batch.
	REEL_VEC(struct reel_resolver *) choosers; // Owned; likewise. Only with a filter on code.
	const struct reel_event *on, *off;	   // Borrowed; or NULL.
	bool is_off;
};

static void script_release(struct script *script)
{
	REEL_EACH(input, &script->inputs) {
		REEL_EACH(event, &input->events)
			reel_buffer_release(&event->label);
		reel_vec_release(&input->events);
	}
	reel_vec_release(&script->inputs);
	reel_vec_release(&script->batch_times);
	REEL_EACH(resolver, &script->choosers)
		reel_resolver_free(*resolver);
	reel_vec_release(&script->choosers);
	for (unsigned i = 0; i < script->thread_count; i++) {
		reel_resolver_free(script->threads[i].resolver);
		reel_frame_names_release(&script->threads[i].names);
	}
	free(script->threads);
	reel_printer_free(script->printer);
	reel_payloads_free(script->payloads);
}

/* Preparing */

static unsigned frame_parts(const struct reel_script_options *options, uint32_t fields)
{
	return (fields & REEL_SCRIPT_SYM ? REEL_FRAME_FUNCTION : 0) |
	       (fields & REEL_SCRIPT_SYMOFF ? REEL_FRAME_OFFSET : 0) |
	       (fields & REEL_SCRIPT_DSO ? REEL_FRAME_FILE : 0) |
	       (fields & REEL_SCRIPT_DSOFF ? REEL_FRAME_FILE | REEL_FRAME_FILE_OFFSET : 0) |
	       (fields & REEL_SCRIPT_SRCLINE ? REEL_FRAME_SOURCE : 0) |
	       (options->full_source_paths ? REEL_FRAME_WHOLE_PATH : 0) |
	       (options->like_perf_7 ? REEL_FRAME_ABSOLUTE : 0);
}

static struct reel_error *prepare_event(const struct script *script, const struct reel_event *event, size_t name_width,
					struct reel_script_event *plan)
{
	const struct reel_script_options *options = script->options;
	const struct reel_part *part = &script->query->recording->parts.items[event->input];
	plan->fields = reel_script_fields_for(&options->fields, event, !options->hide_stacks);
	plan->frame_parts = frame_parts(options, plan->fields);
	plan->shows_stack = plan->fields & REEL_SCRIPT_IP && !options->hide_stacks &&
			    event->attr.sample_type & PERF_SAMPLE_CALLCHAIN;
	if (plan->fields & REEL_SCRIPT_TOD && !reel_part_wall_offset(part, &plan->wall_offset))
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"%s does not say what the wall clock showed (perf record needs -k mono for that); "
			"leave tod out of -F",
			part->input->path);
	reel_text_name(&plan->label, event->name, name_width);
	reel_buffer_text(&plan->label, ": ");
	REEL_TRY(reel_buffer_check(&plan->label));
	return plan->fields & REEL_SCRIPT_TRACE ? reel_payloads_add(script->payloads, event->meta) : NULL;
}

static struct reel_error *prepare_events(struct script *script)
{
	enum { MAX_NAME_WIDTH = 256 };
	const struct reel_recording *recording = script->query->recording;
	REEL_TRY(reel_script_fields_check(&script->options->fields, recording->kinds.items, recording->kinds.count));
	size_t name_width = 0;
	REEL_EACH(event, &recording->kinds)
		name_width = REEL_MAX(name_width, strnlen((*event)->name, MAX_NAME_WIDTH));
	REEL_TRY_ALLOC(script->payloads = reel_payloads_new());
	REEL_TRY_ALLOC(reel_vec_resize(&script->inputs, recording->parts.count));
	for (size_t i = 0; i < recording->parts.count; i++) {
		const struct reel_meta *meta = recording->parts.items[i].input->meta;
		struct input *input = &script->inputs.items[i];
		REEL_TRY_ALLOC(reel_vec_resize(&input->events, meta->events.count));
		for (size_t event = 0; event < meta->events.count; event++)
			REEL_TRY(prepare_event(script, meta->events.items[event], name_width,
					       &input->events.items[event]));
	}
	return NULL;
}

static struct reel_error *prepare_threads(struct script *script, struct reel_symbols *symbols, unsigned count)
{
	REEL_TRY_ALLOC(script->threads =
			       aligned_alloc(_Alignof(struct reel_script_thread), count * sizeof *script->threads));
	while (script->thread_count < count) {
		struct reel_script_thread *thread = &script->threads[script->thread_count++];
		*thread = (struct reel_script_thread){ .resolver = reel_resolver_new(symbols) };
		REEL_TRY_ALLOC(thread->resolver);
	}
	return NULL;
}

static struct reel_error *find_switch(const struct reel_recording *recording, const char *name,
				      const struct reel_event **event)
{
	for (size_t i = 0; name && !*event && i < recording->parts.count; i++)
		*event = reel_meta_match_event(recording->parts.items[i].input->meta, name);
	if (name && !*event)
		return reel_error_new(REEL_ERR_USAGE,
				      "there is no event '%s' to switch by; 'perfreel evlist' lists them", name);
	return NULL;
}

static struct reel_error *prepare_choosing(struct script *script, struct reel_symbols *symbols)
{
	const struct reel_recording *recording = script->query->recording;
	REEL_TRY(find_switch(recording, script->options->switch_on, &script->on));
	REEL_TRY(find_switch(recording, script->options->switch_off, &script->off));
	script->is_off = script->on;
	if (!reel_code_filter_is_empty(&script->options->code))
		REEL_TRY_ALLOC(reel_vec_resize(&script->choosers, recording->threads));
	REEL_EACH(resolver, &script->choosers)
		REEL_TRY_ALLOC(*resolver = reel_resolver_new(symbols));
	return NULL;
}

/* Choosing */

static bool is_in_chosen_code(const struct script *script, unsigned thread, const struct reel_record *record)
{
	if (!script->choosers.count)
		return true;
	const char *comm;
	const struct reel_tasks *tasks = reel_recording_tasks(script->query->recording, record);
	return reel_code_filter_keeps(&script->options->code,
				      reel_resolver_function(script->choosers.items[thread], tasks, record, &comm));
}

static bool passes_switch(struct script *script, const struct reel_record *sample)
{
	const struct reel_event *awaited = script->is_off ? script->on : script->off;
	if (!awaited || awaited->kind != sample->event->kind)
		return !script->is_off;
	script->is_off = !script->is_off;
	return script->options->shows_switching;
}

static struct reel_error *follow_switches(void *context, struct reel_batch *batch)
{
	size_t kept = 0;
	REEL_EACH(record, &batch->records)
		if (record->type != REEL_RECORD_SAMPLE || passes_switch(context, record))
			batch->records.items[kept++] = *record;
	batch->records.count = kept;
	return NULL;
}

static const struct reel_script_event *plan_for(const struct script *script, const struct reel_event *event)
{
	return &script->inputs.items[event->input].events.items[event->index];
}

static bool shows_counter(const struct script *script, struct reel_counter counter)
{
	return counter.value && plan_for(script, counter.event)->fields &&
	       reel_selector_wants(script->query->selector, counter.event);
}

static size_t counter_count(const struct reel_record *record)
{
	return record->event->attr.sample_type & PERF_SAMPLE_READ ? reel_sample_counter_count(record) : 0;
}

static bool shows_sample(const struct script *script, const struct reel_record *record)
{
	size_t count = counter_count(record);
	for (size_t i = 0; i < count; i++)
		if (shows_counter(script, reel_sample_counter(record, i)))
			return true;
	return !count && plan_for(script, record->event)->fields;
}

static bool shows_type(const struct reel_script_records *show, uint32_t type)
{
	switch (type) {
	case REEL_RECORD_COMM:
	case REEL_RECORD_FORK:
	case REEL_RECORD_EXIT:
		return show->tasks;
	case REEL_RECORD_MMAP:
	case REEL_RECORD_MMAP2:
		return show->maps;
	case REEL_RECORD_SWITCH:
	case REEL_RECORD_SWITCH_CPU_WIDE:
		return show->switches;
	case REEL_RECORD_LOST:
		return show->losses;
	case REEL_RECORD_NAMESPACES:
		return show->namespaces;
	case REEL_RECORD_CGROUP:
		return show->cgroups;
	case REEL_RECORD_FINISHED_ROUND:
		return show->rounds;
	case REEL_RECORD_KSYMBOL:
	case REEL_RECORD_BPF_EVENT:
		return show->bpf || (type == REEL_RECORD_KSYMBOL && show->text_pokes);
	case REEL_RECORD_TEXT_POKE:
		return show->text_pokes;
	default:
		return false;
	}
}

static bool shows_only_samples(const struct reel_script_records *show)
{
	for (uint32_t type = 0; type < REEL_RECORD_USER_END; type++)
		if (shows_type(show, type))
			return false;
	return true;
}

/* Printing */

static uint64_t time_to_show(const struct script *script, const struct reel_batch *batch, size_t index)
{
	const struct times *times = &script->batch_times.items[batch->thread];
	uint64_t time = batch->records.items[index].key.time;
	if (script->options->since_first)
		return reel_sub_saturating(time, times->first);
	if (!script->options->since_previous)
		return time;
	uint64_t previous = index ? batch->records.items[index - 1].key.time : times->previous;
	return previous ? reel_sub_saturating(time, previous) : 0;
}

/** Each counter that has moved is shown as a sample of its own. */
static void print_counters(const struct script *script, struct reel_script_line *line, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		struct reel_counter counter = reel_sample_counter(line->record, i);
		if (!shows_counter(script, counter))
			continue;
		// The fields are in the leader's sample, whatever the member's attr says.
		struct reel_script_event plan = *plan_for(script, line->record->event);
		const struct reel_script_event *own = plan_for(script, counter.event);
		plan.label = own->label;
		if (counter.event->attr.type != line->record->event->attr.type)
			plan.fields = own->fields & ~REEL_SCRIPT_TRACE;
		struct reel_script_line member = *line;
		member.event = &plan;
		member.period = counter.value;
		reel_script_print_sample(&member);
		if (script->options->since_previous)
			line->time = 0;
	}
}

static struct reel_error *print_record(void *context, unsigned worker, const struct reel_batch *batch, size_t index,
				       struct reel_buffer *out)
{
	const struct script *script = context;
	const struct reel_record *record = &batch->records.items[index];
	struct reel_script_line line = {
		.options = script->options,
		.payloads = script->payloads,
		.thread = &script->threads[worker],
		.event = plan_for(script, record->event),
		.record = record,
		.tasks = reel_recording_tasks(script->query->recording, record),
		.time = time_to_show(script, batch, index),
		.out = out,
	};
	if (record->type != REEL_RECORD_SAMPLE) {
		reel_script_print_other(&line);
	} else if (counter_count(record)) {
		print_counters(script, &line, counter_count(record));
	} else {
		line.period = reel_sample_period(record);
		reel_script_print_sample(&line);
	}
	return reel_resolver_check(line.thread->resolver);
}

static struct reel_error *choose_records(void *context, struct reel_batch *batch)
{
	const struct script *script = context;
	size_t kept = 0;
	REEL_EACH(record, &batch->records)
		if (record->type == REEL_RECORD_SAMPLE ?
			    shows_sample(script, record) && is_in_chosen_code(script, batch->thread, record) :
			    shows_type(&script->options->show, record->type))
			batch->records.items[kept++] = *record;
	batch->records.count = kept;
	return NULL;
}

static struct reel_error *note_times(void *context, struct reel_batch *batch)
{
	struct script *script = context;
	for (size_t i = 0; i < batch->records.count && !script->times.first; i++)
		script->times.first = batch->records.items[i].key.time;
	script->batch_times.items[batch->thread] = script->times;
	if (batch->records.count)
		script->times.previous = reel_vec_last(&batch->records)->key.time;
	return NULL;
}

struct reel_error *reel_script_write(struct reel_query *query, struct reel_symbols *symbols,
				     const struct reel_script_options *options, int fd)
{
	unsigned threads = query->recording->threads;
	REEL_LOCAL(script) script = { .options = options, .query = query };
	REEL_TRY(prepare_events(&script));
	REEL_TRY(prepare_choosing(&script, symbols));
	REEL_TRY(prepare_threads(&script, symbols, REEL_PRINTER_WORKERS(threads)));
	REEL_TRY_ALLOC(reel_vec_resize(&script.batch_times, threads));
	REEL_TRY_ALLOC(script.printer = reel_printer_new(fd, threads, print_record, &script));
	struct reel_pass pass = { .order = REEL_ORDER_TIME,
				  .samples_only = shows_only_samples(&options->show),
				  .phase = "printing" };
	if (script.on || script.off)
		reel_pass_add(&pass,
			      (struct reel_stage){ .run = follow_switches, .context = &script, .is_serial = true });
	reel_pass_add(&pass, (struct reel_stage){ .run = choose_records, .context = &script });
	if (options->since_first || options->since_previous)
		reel_pass_add(&pass, (struct reel_stage){ .run = note_times, .context = &script, .is_serial = true });
	reel_printer_join(script.printer, &pass);
	return reel_query_run(query, &pass);
}
