#include "cli/record_options.h"

#include <sched.h>

#include "base/units.h"
#include "cli/console.h"
#include "cli/writing.h"
#include "sched/wait_rules.h"
#include "store/writer.h"

#define FIELD(member) offsetof(struct reel_record_options, member)

static struct reel_error *add_event(void *field, const char *value)
{
	struct reel_event_requests *events = field;
	REEL_TRY_ALLOC(reel_vec_push(events, (struct reel_event_request){ .text = value }));
	return NULL;
}

static struct reel_error *set_filter(void *field, const char *value)
{
	struct reel_event_requests *events = field;
	if (!events->count)
		return reel_error_new(REEL_ERR_USAGE, "it must follow the -e that it filters");
	if (reel_vec_last(events)->filter)
		return reel_error_new(REEL_ERR_USAGE, "an event takes one filter; join the conditions with &&");
	reel_vec_last(events)->filter = value;
	return NULL;
}

/** A directory is often typed with a slash, but the timestamp and ".old" belong on its name. */
static struct reel_error *set_output(void *field, const char *value)
{
	struct reel_record_options *options = field;
	size_t length = strlen(value);
	while (length > 1 && value[length - 1] == '/')
		length--;
	free(options->output);
	REEL_TRY_ALLOC(options->settings.output = options->output = strndup(value, length));
	return NULL;
}

static struct reel_error *add_offcpu(void *field, const char *value)
{
	return reel_option_list(field, value ?: "offcpu");
}

static struct reel_error *add_wait_rule(void *field, const char *value)
{
	REEL_TRY(reel_wait_rule_check(value));
	return reel_option_list(field, value);
}

static struct reel_error *set_frequency(void *field, const char *value)
{
	return reel_capture_parse_frequency(value, field);
}

static struct reel_error *set_ring_size(void *field, const char *value)
{
	return reel_capture_parse_ring_size(value, field);
}

static struct reel_error *set_stacks(void *field, const char *value)
{
	struct reel_stack_options *stacks = field;
	if (value)
		return reel_capture_parse_stacks(value, stacks);
	if (stacks->mode <= REEL_CALL_GRAPH_NONE)
		*stacks = (struct reel_stack_options){ .mode = REEL_CALL_GRAPH_WHOLE };
	return NULL;
}

static struct reel_error *set_positive(void *field, const char *value)
{
	REEL_TRY(reel_option_u64(field, value));
	return *(uint64_t *)field ? NULL : reel_error_new(REEL_ERR_USAGE, "it must be above 0");
}

static struct reel_error *set_length(void *field, const char *value)
{
	REEL_TRY(reel_option_duration(field, value));
	return *(uint64_t *)field ? NULL : reel_error_new(REEL_ERR_USAGE, "it must be above 0");
}

static struct reel_error *set_bytes(void *field, const char *value)
{
	REEL_TRY(reel_option_size(field, value));
	return *(uint64_t *)field ? NULL : reel_error_new(REEL_ERR_USAGE, "it must be above 0");
}

static struct reel_error *set_delay(void *field, const char *value)
{
	if (strcmp(value, "-1") != 0)
		return reel_parse_duration(value, REEL_MS(1), field);
	*(uint64_t *)field = UINT64_MAX;
	return NULL;
}

static struct reel_error *set_priority(void *field, const char *value)
{
	uint64_t priority;
	REEL_TRY(reel_parse_number(value, (uint64_t)sched_get_priority_max(SCHED_FIFO), &priority));
	*(unsigned *)field = (unsigned)priority;
	return NULL;
}

static struct reel_error *set_threads(void *field, const char *value)
{
	struct reel_recorder_settings *settings = field;
	settings->threads = value && *value ? value : "cpu";
	settings->directory = true;
	return NULL;
}

/** As in perf, the unit decides: 1m is a minute and 1M a mebibyte. */
static struct reel_error *add_switch(struct reel_recorder_settings *settings, const char *value)
{
	if (!strcmp(value, "signal"))
		return NULL;
	const char *unit = value + strspn(value, "0123456789.");
	if (unit > value && *unit && strchr("smhd", *unit))
		return set_length(&settings->switch_time, value);
	if (unit > value && *unit && strchr("BkKMGT", *unit))
		return set_bytes(&settings->switch_size, value);
	return reel_error_new(REEL_ERR_USAGE, "'%s' is not signal, a size such as 64M or a time such as 30s", value);
}

static struct reel_error *set_switch(void *field, const char *value)
{
	struct reel_record_options *options = field;
	options->settings.timestamp_names = true;
	REEL_AUTO_FREE char *copy = strdup(value ?: "signal");
	REEL_TRY_ALLOC(copy);
	for (char *rest = copy; rest;)
		REEL_TRY(add_switch(&options->settings, strsep(&rest, ",")));
	return NULL;
}

static const struct reel_option target_options[] = {
	{ 'a', "all-cpus", NULL, reel_option_flag, FIELD(capture.all_cpus), "every task, on every CPU" },
	{ 'C', "cpu", "LIST", reel_option_string, FIELD(capture.cpus), "only these CPUs, such as 0-3,8" },
	{ 'p', "pid", "LIST", reel_option_string, FIELD(capture.pids), "these processes, and what they start" },
	{ 't', "tid", "LIST", reel_option_string, FIELD(capture.tids), "these threads" },
	{ 'u', "uid", "USER", reel_option_string, FIELD(user), "this user's processes, and what they start" },
	{ 'G', "cgroup", "LIST", reel_option_string, FIELD(capture.cgroups), "one cgroup, or one for each event" },
	{ 'i', "no-inherit", NULL, reel_option_flag, FIELD(capture.no_inherit), "leave out what the target starts" },
	{ 0, "exclude-perf", NULL, reel_option_flag, FIELD(capture.exclude_self), "leave out the recorder itself" },
	{ 'D', "delay", "MS", set_delay, FIELD(settings.delay),
	  "start the events this late; -1: when they are enabled" },
	{ 0, "duration", "TIME", set_length, FIELD(settings.duration), "stop after this long" },
	{ 0 },
};

static const struct reel_option event_options[] = {
	{ 'e', "event", "EVENTS", add_event, FIELD(events), "see 'perfreel list' (default cycles, else cpu-clock)" },
	{ 0, "filter", "EXPR", set_filter, FIELD(events), "the kernel's filter for the tracepoints of the last -e" },
	{ 'F', "freq", "HZ", set_frequency, FIELD(capture.frequency), "samples a second, or max" },
	{ 'c', "count", "N", set_positive, FIELD(capture.period), "events between samples" },
	{ 'g', NULL, NULL, set_stacks, FIELD(capture.stacks), "whole call stacks, unwound while recording" },
	{ 0, "call-graph", "MODE", set_stacks, FIELD(capture.stacks),
	  "whole[,BYTES] (as -g), fp[,FRAMES] or dwarf[,BYTES]" },
	{ 0, "explain", NULL, reel_option_flag, FIELD(explain),
	  "all that tells the cause of a stall, cheap enough to leave on" },
	{ 0, "wait", "KIND=FUNCTION", add_wait_rule, FIELD(wait_rules),
	  "a wait in FUNCTION is for work, a lock, ...; repeatable" },
	{ 0, "span", "SPAN", reel_option_list, FIELD(spans), "record durations too, such as offcpu; repeatable" },
	{ 0, "min-duration", "TIME", reel_option_duration, FIELD(span_options.min_duration),
	  "leave out shorter spans" },
	{ 0, "off-cpu", NULL, add_offcpu, FIELD(spans), NULL },
	{ 0, "switch-events", NULL, reel_option_flag, FIELD(capture.switch_events), "a record of each context switch" },
	{ 'd', "data", NULL, reel_option_flag, FIELD(capture.data_addresses), "data addresses in samples" },
	{ 0, "all-user", NULL, reel_option_flag, FIELD(capture.user_only), "user mode only" },
	{ 0, "all-kernel", NULL, reel_option_flag, FIELD(capture.kernel_only), "kernel mode only" },
	{ 'k', "clockid", "CLOCK", reel_option_string, FIELD(capture.clock), "the records' clock (default monotonic)" },
	{ 'm', "mmap-pages", "SIZE", set_ring_size, FIELD(capture.ring_size),
	  "each CPU's ring, in pages or with a unit" },
	{ 0, "threads", "[=RULE]", set_threads, FIELD(settings),
	  "drain by cpu, core, package or numa, and write a directory" },
	{ 'r', "realtime", "PRIORITY", set_priority, FIELD(settings.realtime_priority),
	  "drain at this SCHED_FIFO priority" },
	{ 0 },
};

static const struct reel_option window_options[] = {
	{ 0, "window", "TIME", set_length, FIELD(settings.window), "keep this much in memory; SIGUSR2 saves it" },
	{ 0, "overwrite", NULL, reel_option_flag, FIELD(overwrite), "a window as long as the budget allows" },
	{ 0, "budget", "SIZE", set_bytes, FIELD(settings.budget), "for the window, or for a slow disk (default 256M)" },
	{ 0, "spool", "DIR", reel_option_string, FIELD(settings.spool),
	  "keep the window in files that survive a kill" },
	{ 0, "no-final-snapshot", NULL, reel_option_flag, FIELD(settings.no_final_snapshot),
	  "do not save the window at exit" },
	{ 0 },
};

static const struct reel_option file_options[] = {
	{ 'o', "output", "FILE", set_output, 0, "default perf.data, or standard output (-) if that is a pipe" },
	{ 'z', "compression-level", "[=LEVEL]", reel_option_zstd_level, FIELD(settings.compression),
	  "zstd, for the files and the window" },
	{ 0, "switch-output", "[=WHEN]", set_switch, 0,
	  "start a new file on SIGUSR2, and at a size (64M) or a time (1m)" },
	{ 0, "timestamp-filename", NULL, reel_option_flag, FIELD(settings.timestamp_names),
	  "name the last file FILE.YYYYMMDDhhmmssCC too" },
	{ 0, "switch-max-files", "N", reel_option_u64, FIELD(settings.retention.max_files),
	  "keep this many timestamped files, earlier runs' included" },
	{ 0, "switch-max-size", "SIZE", set_bytes, FIELD(settings.retention.max_bytes),
	  "keep this many bytes of them" },
	{ 0, "switch-max-age", "TIME", set_length, FIELD(settings.retention.max_age), "keep them this long" },
	{ 0, "keep-if", "CMD", reel_option_string, FIELD(settings.keep_if),
	  "delete each one for which 'CMD FILE' fails" },
	{ 0, "hook-timeout", "TIME", set_length, FIELD(settings.hook_timeout), "kill a hook after this (default 1m)" },
	{ 'N', "no-buildid-cache", NULL, reel_option_flag, FIELD(settings.no_buildid_cache),
	  "copy no binaries to the build-id cache" },
	{ 'B', "no-buildid", NULL, reel_option_flag, FIELD(settings.no_buildid_cache), NULL },
	{ 0, "buildid-dir", "DIR", reel_option_string, FIELD(settings.buildid_dir), "that cache (default ~/.debug)" },
	{ 0, "buildid-cache-limit", "SIZE", set_bytes, FIELD(settings.buildid_cache_limit),
	  "past it, drop what no recording needs (default 2G)" },
	{ 'q', "quiet", NULL, reel_option_flag, FIELD(is_quiet), "print only warnings and errors" },
	{ 0, "dry-run", NULL, reel_option_flag, FIELD(is_dry_run), "check the options, and record nothing" },
	{ 0 },
};

#define SAMPLE_FIELD_OPTION(name, bit)                                                                                 \
	static struct reel_error *name(void *field, const char *value)                                                 \
	{                                                                                                              \
		(void)value;                                                                                           \
		*(uint64_t *)field |= (bit);                                                                           \
		return NULL;                                                                                           \
	}

SAMPLE_FIELD_OPTION(add_weight, PERF_SAMPLE_WEIGHT)
SAMPLE_FIELD_OPTION(add_transaction, PERF_SAMPLE_TRANSACTION)
SAMPLE_FIELD_OPTION(add_physical_address, PERF_SAMPLE_PHYS_ADDR)
SAMPLE_FIELD_OPTION(add_data_page_size, PERF_SAMPLE_DATA_PAGE_SIZE)
SAMPLE_FIELD_OPTION(add_code_page_size, PERF_SAMPLE_CODE_PAGE_SIZE)

static struct reel_error *drain_often(void *field, const char *value)
{
	(void)value;
	*(uint64_t *)field = REEL_STAGE_INTERVAL;
	return NULL;
}

#define IGNORED reel_option_ignore, 0, NULL
#define REFUSED NULL, reel_option_refuse, 0
#define USE_PERF "record with perf itself; perfreel reads its files"

/* The flags that are there for command lines written for perf: honoured, without effect, or refused. */
static const struct reel_option perf_options[] = {
	{ 0, "per-thread", NULL, reel_option_flag, FIELD(capture.no_inherit), NULL }, // That is its effect in perf.
	{ 0, "inherit", NULL, reel_option_unflag, FIELD(capture.no_inherit), NULL },
	{ 's', "stat", NULL, reel_option_flag, FIELD(wants_thread_counts), NULL },
	{ 0, "strict-freq", NULL, reel_option_flag, FIELD(is_frequency_strict), NULL },
	{ 0, "no-buffering", NULL, drain_often, FIELD(settings.interval), NULL },
	{ 'W', "weight", NULL, add_weight, FIELD(capture.more_fields), NULL },
	{ 0, "transaction", NULL, add_transaction, FIELD(capture.more_fields), NULL },
	{ 0, "phys-data", NULL, add_physical_address, FIELD(capture.more_fields), NULL },
	{ 0, "data-page-size", NULL, add_data_page_size, FIELD(capture.more_fields), NULL },
	{ 0, "code-page-size", NULL, add_code_page_size, FIELD(capture.more_fields), NULL },
	// These are always so here: every sample has these fields, and every file its task state.
	{ 'T', "timestamp", NULL, IGNORED },
	{ 'P', "period", NULL, IGNORED },
	{ 'R', "raw-samples", NULL, IGNORED },
	{ 0, "sample-cpu", NULL, IGNORED },
	{ 0, "sample-identifier", NULL, IGNORED },
	{ 0, "tail-synthesize", NULL, IGNORED },
	{ 0, "timestamp-boundary", NULL, IGNORED },
	{ 0, "buildid-mmap", NULL, IGNORED },
	{ 0, "buildid-all", NULL, IGNORED },
	// These tune perf's own implementation, or only make its files smaller.
	{ 0, "no-bpf-event", NULL, IGNORED },
	{ 0, "no-timestamp", NULL, IGNORED },
	{ 0, "no-period", NULL, IGNORED },
	{ 'v', "verbose", NULL, IGNORED },
	{ 0, "aio", "[=N]", IGNORED },
	{ 0, "affinity", "MODE", IGNORED },
	{ 0, "mmap-flush", "SIZE", IGNORED },
	{ 0, "proc-map-timeout", "MS", IGNORED },
	{ 0, "num-thread-synthesize", "N", IGNORED },
	{ 0, "synth", "KINDS", IGNORED },
	{ 0, "debuginfod", "[=URLS]", IGNORED },
	{ 0, "vmlinux", "FILE", IGNORED },
	{ 0, "group", REFUSED, "put the events in braces, as in -e '{cycles,instructions}'" },
	{ 0, "max-size", REFUSED,
	  "bound the files with --switch-output=SIZE and --switch-max-files, or use --duration" },
	{ 0, "user-callchains", REFUSED, "use --all-user, or leave it out to get the kernel's frames as well" },
	{ 0, "kernel-callchains", REFUSED, "use --call-graph fp, which adds the user's frames at little cost" },
	{ 'n', "no-samples", REFUSED, "count with perf stat" },
	{ 0, "kcore", REFUSED, "'perfreel archive' keeps the kernel's symbols; for its code, " USE_PERF },
	{ 0, "all-cgroups", REFUSED, "choose cgroups with -G, or " USE_PERF },
	{ 0, "user-regs", REFUSED, "a probe reads arguments, as in -e 'uprobe:./app:f{n=arg1}'; or " USE_PERF },
	{ 'I', "intr-regs", REFUSED, USE_PERF },
	{ 'b', "branch-any", REFUSED, USE_PERF },
	{ 'j', "branch-filter", REFUSED, USE_PERF },
	{ 'S', "snapshot", REFUSED, "--window keeps the last seconds of samples; for a hardware trace, " USE_PERF },
	{ 0, "aux-sample", REFUSED, USE_PERF },
	{ 0, "namespaces", REFUSED, USE_PERF },
	{ 0, "running-time", REFUSED, USE_PERF },
	{ 0, "clang-opt", REFUSED, USE_PERF },
	{ 0, "clang-path", REFUSED, USE_PERF },
	{ 0 },
};

static bool names_stack(const struct reel_words_list *texts)
{
	REEL_EACH(text, texts)
		if (strstr(*text, "@stack"))
			return true;
	return false;
}

static struct reel_error *plan_triggers(struct reel_record_options *options)
{
	struct reel_watching *watching = &options->watching;
	REEL_TRY(reel_watching_prepare(watching, &options->spans, options->span_options.min_duration));
	if (!options->capture.stacks.mode && (names_stack(&options->spans) || names_stack(&watching->triggers_typed)))
		options->capture.stacks.mode = REEL_CALL_GRAPH_WHOLE;
	// As in perf, --switch-output-event implies --switch-output.
	options->settings.timestamp_names |= watching->switch_events.count && !options->settings.window;
	if (watching->rules.count && !strcmp(options->settings.output, "-"))
		return reel_error_new(REEL_ERR_USAGE, "a trigger saves files, so -o must name one");
	// These rules poll /proc on each pass over the rings. Passes a second apart would miss a short process or
	// stall.
	REEL_EACH(rule, &watching->rules)
		if (rule->kind == REEL_FACT_PRESSURE || (rule->kind == REEL_FACT_EXIT && rule->subject))
			options->settings.interval = REEL_STAGE_INTERVAL;
	const char *event;
	for (size_t at = 0; (event = reel_watching_next_event(watching, &at));) {
		// An event that a rule needs does not replace the default event.
		REEL_TRY_ALLOC(options->events.count ||
			       reel_vec_push(&options->events, (struct reel_event_request){ 0 }));
		REEL_TRY_ALLOC(
			reel_vec_push(&options->events, (struct reel_event_request){ .text = event, .implied = true }));
	}
	return NULL;
}

static struct reel_error *complete(struct reel_record_options *options)
{
	struct reel_capture_options *capture = &options->capture;
	struct reel_recorder_settings *settings = &options->settings;
	REEL_TRY_ALLOC(reel_vec_push(&options->command, NULL));
	options->command.count--;
	capture->command = options->command.count ? (char *const *)options->command.items : NULL;
	if (options->user && (capture->pids || capture->tids || capture->cgroups))
		return reel_error_new(REEL_ERR_USAGE, "give a user (-u), or else -p, -t or -G");
	// As in perf, no target at all means every task.
	capture->all_cpus |= !capture->command && !options->user && !capture->pids && !capture->tids &&
			     !capture->cpus && !capture->cgroups;
	capture->start_disabled = settings->delay;
	capture->observer = settings->observer = reel_console();
	settings->output = settings->output ?: "perf.data";
	if (options->overwrite && !settings->window)
		settings->window = UINT64_MAX;
	if (capture->frequency && capture->period)
		return reel_error_new(REEL_ERR_USAGE, "-F and -c both set the rate; give one of them");
	REEL_TRY(plan_triggers(options));
	return reel_recorder_settings_check(settings);
}

struct reel_error *reel_record_options_parse(struct reel_record_options *options, const struct reel_command *command,
					     const struct reel_option_group *more, int argc, char **argv)
{
	const struct reel_option_group groups[] = {
		{ "Target", target_options, options },
		{ "Events", event_options, options },
		{ "Window", window_options, options },
		{ "Files", file_options, options },
		{ "Triggers and control", reel_watching_options, &options->watching },
		{ NULL, perf_options, options },
		more ? *more : (struct reel_option_group){ 0 },
	};
	options->watching = REEL_WATCHING_INIT;
	REEL_TRY(reel_options_parse(command, groups, REEL_COUNT(groups) - !more, argc, argv, &options->command));
	return complete(options);
}

void reel_record_options_release(struct reel_record_options *options)
{
	free(options->output);
	reel_buffer_release(&options->user_pids);
	reel_watching_release(&options->watching);
	reel_vec_release(&options->events);
	reel_vec_release(&options->spans);
	reel_vec_release(&options->wait_rules);
	reel_vec_release(&options->command);
}
