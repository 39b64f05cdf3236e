/* perfreel inject: a new recording with durations as samples, stack dumps unwound, or what perf needs for names. */
#include "cli/console.h"
#include "cli/inject_jit.h"
#include "cli/standard_streams.h"
#include "cli/used_files.h"
#include "cli/writing.h"
#include "format/event_lookup.h"
#include "symbols/resolver.h"
#include "symbols/unwind.h"
#include "symbols/used_builds.h"

struct inject {
	struct reel_writing writing;
	bool sched_stat, only_spans, unwind, jit, build_ids;
	struct reel_jit_injector *jit_injector;	    // Owned; or NULL.
	REEL_VEC(struct reel_resolver *) resolvers; // Owned; one for each thread.
	REEL_VEC(bool) unwinds;			    // By event kind.
};

#define FIELD(member) offsetof(struct inject, member)
#define USE_PERF "perf inject reads the same file"

static const struct reel_option options[] = {
	REEL_WRITING_OPTIONS(struct inject),
	{ 's', "sched-stat", NULL, reel_option_flag, FIELD(sched_stat),
	  "--span sched-stat, in place of the events that it joins, as perf inject -s does" },
	{ 0, "only-spans", NULL, reel_option_flag, FIELD(only_spans),
	  "write the spans alone, without the input's events" },
	{ 0, "unwind", NULL, reel_option_flag, FIELD(unwind), "replace stack dumps with call chains" },
	{ 0, "jit", NULL, reel_option_flag, FIELD(jit), "turn jitdump code into files and maps, which perf can read" },
	{ 'b', "build-ids", NULL, reel_option_flag, FIELD(build_ids),
	  "add the build ids of the files that samples hit" },
	{ 'v', "verbose", NULL, reel_option_ignore, 0, NULL },
	{ 0, "ignore-vmlinux", NULL, reel_option_ignore, 0, NULL },
	{ 0, "buildid-all", NULL, reel_option_refuse, 0,
	  "-b adds the ids of the files that samples or their stacks hit" },
	{ 0, "known-build-ids", NULL, reel_option_refuse, 0, "use -b, with --symfs for files that lie elsewhere" },
	{ 'k', "vmlinux", NULL, reel_option_refuse, 0, "name the kernel's symbols with --kallsyms or --symfs" },
	{ 0, "itrace", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "strip", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "guest-data", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "guestmount", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0, "vm-time-correlation", NULL, reel_option_refuse, 0, USE_PERF },
	{ 0 },
};

static void inject_release(struct inject *inject)
{
	for (size_t i = 0; i < inject->resolvers.count; i++)
		reel_resolver_free(inject->resolvers.items[i]);
	reel_jit_injector_free(inject->jit_injector);
	reel_vec_release(&inject->resolvers);
	reel_vec_release(&inject->unwinds);
	reel_writing_release(&inject->writing);
}

static bool is_sched_stat(const struct reel_event *event)
{
	static const char *const names[] = { "sched:sched_stat_sleep", "sched:sched_stat_wait",
					     "sched:sched_stat_blocked", "sched:sched_stat_iowait" };
	for (size_t i = 0; i < REEL_COUNT(names); i++)
		if (reel_event_matches(event, names[i]))
			return true;
	return false;
}

static bool has_sched_stats(const struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts)
		for (size_t i = 0; i < part->totals.events.count; i++)
			if (part->totals.events.items[i].samples && is_sched_stat(part->input->meta->events.items[i]))
				return true;
	return false;
}

/** Many kernels lack the sched_stat events or leave them off, and the switches alone tell the same. */
static struct reel_error *prepare(struct reel_reading *reading)
{
	const struct inject *inject = REEL_CONTAINER(reading, struct inject, writing.reading);
	REEL_TRY(reel_writing_align(reading));
	if (!inject->sched_stat)
		return NULL;
	REEL_TRY(reel_recording_scan(reading->recording, REEL_ALL_TIME));
	if (has_sched_stats(reading->recording))
		return reel_option_list(&reading->spans, "sched-stat");
	reel_note(reel_console(), "the recording has no samples of sched:sched_stat_sleep or its kin, so -s writes "
				  "span:offcpu, from the switches alone");
	return reel_option_list(&reading->spans, "offcpu");
}

static bool edit_attr(void *context, const struct reel_event *event, struct reel_attr *attr)
{
	const struct inject *inject = context;
	if (inject->only_spans && !reel_span_role(event))
		return false;
	if (inject->sched_stat && (is_sched_stat(event) || reel_event_matches(event, "sched:sched_switch") ||
				   reel_event_matches(event, "sched:sched_process_exit")))
		return false;
	if (inject->unwind)
		reel_unwind_edit_attr(event, attr);
	return true;
}

static struct reel_error *unwind_sample(void *context, struct reel_batch *batch, const struct reel_record *record,
					struct reel_sample *sample)
{
	const struct inject *inject = context;
	if (!inject->unwinds.items[record->event->kind])
		return NULL;
	struct reel_resolver *resolver = inject->resolvers.items[batch->thread];
	reel_resolver_unwind(resolver, reel_recording_tasks(inject->writing.reading.recording, record), record, sample);
	return reel_resolver_check(resolver);
}

static struct reel_error *prepare_unwinding(struct inject *inject)
{
	const struct reel_reading *reading = &inject->writing.reading;
	bool applies = false;
	REEL_TRY_ALLOC(reel_vec_resize(&inject->unwinds, reading->recording->kinds.count));
	REEL_EACH(part, &reading->recording->parts) {
		for (size_t i = 0; i < part->input->meta->events.count; i++) {
			const struct reel_event *event = part->input->meta->events.items[i];
			inject->unwinds.items[event->kind] |= reel_unwind_applies(event);
			applies |= inject->unwinds.items[event->kind];
		}
	}
	if (!applies)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "--unwind needs stack dumps from x86-64 or arm64, and the recording has none; "
				      "record with --call-graph dwarf");
	REEL_TRY_ALLOC(reel_vec_resize(&inject->resolvers, reading->recording->threads));
	for (size_t i = 0; i < inject->resolvers.count; i++)
		REEL_TRY_ALLOC(inject->resolvers.items[i] = reel_resolver_new(reading->symbols));
	inject->writing.rewrite.edits.edit_sample = unwind_sample;
	return NULL;
}

static struct reel_error *drop_switch_records(void *context, struct reel_batch *batch)
{
	(void)context;
	size_t kept = 0;
	REEL_EACH(record, &batch->records)
		if (record->type != REEL_RECORD_SWITCH && record->type != REEL_RECORD_SWITCH_CPU_WIDE)
			batch->records.items[kept++] = *record;
	batch->records.count = kept;
	return NULL;
}

static void report_spans(const struct reel_spans *spans)
{
	for (size_t i = 0; spans && i < reel_spans_count(spans); i++) {
		struct reel_span_counts counts = reel_spans_counts(spans, i);
		if (counts.is_stored)
			reel_note(reel_console(), "%s: the spans that the input holds were kept", counts.name);
		else
			reel_note(reel_console(), "%s: %s spans; unmatched: %s starts, %s ends", counts.name,
				  reel_format_count(counts.matched).text,
				  reel_format_count(counts.unmatched_starts).text,
				  reel_format_count(counts.unmatched_ends).text);
	}
}

static struct reel_error *add_build_ids(const struct reel_reading *reading)
{
	REEL_TRY(reel_reading_find_used_files(reading));
	REEL_EACH(part, &reading->recording->parts)
		REEL_TRY(reel_symbols_list_builds(reading->symbols, part->input->meta));
	return NULL;
}

/** A cut or a merge restates each task's maps from the input, which would cover the new ones. */
static struct reel_error *prepare_jit(struct inject *inject)
{
	const struct reel_reading *reading = &inject->writing.reading;
	if (reading->recording->parts.count > 1 || reading->selection.time ||
	    !reel_selector_is_empty(reading->query->selector))
		return reel_error_new(REEL_ERR_USAGE, "--jit takes one whole recording; cut or merge first");
	return reel_jit_injector_new(reading, inject->writing.rewrite.output, &inject->jit_injector);
}

/** -j is --jit in perf, and the number of threads in every reading command here. Only the latter takes a number. */
static void spell_out_jit(int argc, char **argv)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++) {
		const char *next = i + 1 < argc ? argv[i + 1] : "";
		if (strcmp(argv[i], "-j") == 0 && (!*next || next[strspn(next, "0123456789")]))
			argv[i] = (char *)"--jit";
	}
}

extern const struct reel_command reel_command_inject;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(inject) inject = { 0 };
	struct reel_reading *reading = &inject.writing.reading;
	reading->uses = REEL_READING_SPANS | REEL_READING_SYMBOLS;
	reading->prepare = prepare;
	spell_out_jit(argc, argv);
	REEL_TRY(reel_reading_parse(reading, &reel_command_inject, options, &inject, argc, argv));
	if (!reading->spans.count && !inject.sched_stat &&
	    (!(inject.unwind || inject.jit || inject.build_ids) || inject.only_spans))
		return reel_error_new(REEL_ERR_USAGE, "say what to inject: --span SPAN, -s, --unwind, --jit or -b");
	if (!inject.writing.rewrite.output && reel_stdout_is_pipe() && (inject.jit || inject.build_ids))
		inject.writing.rewrite.output = "-";
	REEL_TRY(reel_writing_check(&inject.writing));
	REEL_TRY(reel_reading_open(reading));

	struct reel_stage stages[2];
	size_t stage_count = 0;
	if (inject.only_spans)
		stages[stage_count++] = (struct reel_stage){ .run = drop_switch_records };
	if (inject.jit) {
		REEL_TRY(prepare_jit(&inject));
		stages[stage_count++] = reel_jit_injector_stage(inject.jit_injector);
	}
	inject.writing.rewrite.edits = (struct reel_rewrite_edits){
		.stages = stages, .stage_count = stage_count, .edit_attr = edit_attr, .context = &inject
	};
	if (inject.build_ids)
		REEL_TRY(add_build_ids(reading));
	if (inject.unwind)
		REEL_TRY(prepare_unwinding(&inject));
	REEL_TRY(reel_writing_run(&inject.writing));
	report_spans(reading->query->spans);
	if (inject.jit)
		reel_jit_injector_summarize(inject.jit_injector);
	return NULL;
}

const struct reel_command reel_command_inject = {
	.name = "inject",
	.summary = "write a recording with durations as samples",
	.usage = "--span SPAN...|--unwind|--jit|-b [OPTIONS] [INPUT...] -o OUTPUT",
	.details = "Each span becomes a sample of the event span:NAME, with the thread and stack of its start and its\n"
		   "nanoseconds as the period, so that perf report weighs stacks by time.",
	.examples = "perfreel inject --span offcpu -o waits.data && perf report -i waits.data\n"
		    "perfreel inject --span syscall --min-duration 1ms --only-spans -o slow.data\n"
		    "perfreel inject --span 'rq = sched:sched_waking(pid) -> sched:sched_switch(next_pid)' -o rq.data\n"
		    "perfreel inject --unwind -i dwarf.data -o small.data\n"
		    "perfreel inject --jit -o jit.data && perf report -i jit.data",
	.run = run,
};
