/* perfreel script */
#include "cli/profile_options.h"
#include "cli/text_output.h"
#include "text/script.h"

struct settings {
	struct reel_script_options script;
	const char *output;
	bool header, header_only;
	bool shows_inlines, hides_inlines;
};

static void settings_release(struct settings *settings)
{
	reel_code_filter_release(&settings->script.code);
	reel_intern_release(&settings->script.last_functions);
}

static struct reel_error *set_fields(void *field, const char *value)
{
	return reel_script_fields_parse(field, value);
}

static struct reel_error *set_style(void *field, const char *value)
{
	bool is_7 = strcmp(value, "7.2") == 0;
	if (!is_7 && strcmp(value, "6.1") != 0)
		return reel_error_new(REEL_ERR_USAGE, "expected 6.1 or 7.2, not '%s'", value);
	*(bool *)field = is_7;
	return NULL;
}

static struct reel_error *show_inlines(void *field, const char *value)
{
	(void)value;
	struct settings *settings = field;
	settings->shows_inlines = true;
	settings->hides_inlines = false;
	return NULL;
}

#define OWN(member) offsetof(struct settings, member)
#define FLAG(member) NULL, reel_option_flag, OWN(member)
#define REFUSED NULL, reel_option_refuse, 0
#define USE_PERF "perf script reads the same file"
#define NO_SCRIPTS "'perfreel export --format jsonl' feeds a program of yours, and " USE_PERF

static const struct reel_option options[] = {
	{ 'F', "fields", "LIST", set_fields, OWN(script.fields), "the fields to print, or changes such as +pid,-dso" },
	{ 'G', "hide-call-graph", FLAG(script.hide_stacks), "print each sample's own address, and not its stack" },
	{ 0, "max-stack", "N", reel_option_unsigned, OWN(script.max_stack), "print at most N frames of a stack" },
	{ 0, "stop-bt", "LIST", reel_option_names, OWN(script.last_functions),
	  "end each stack at one of these functions" },
	{ 0, "no-inline", FLAG(hides_inlines), "leave out inlined frames, which stack dumps show by default" },
	{ 0, "inline", NULL, show_inlines, 0, "show inlined frames in any stack" },
	{ 0, "full-source-path", FLAG(script.full_source_paths), "give srcline the whole path of its file" },
	{ 0, "dsos", "LIST", reel_option_names, OWN(script.code.dsos), "only samples in these files" },
	{ 'S', "symbols", "LIST", reel_option_names, OWN(script.code.symbols), "only samples in these functions" },
	{ 0, "switch-on", "EVENT", reel_option_string, OWN(script.switch_on), "print samples only after one of EVENT" },
	{ 0, "switch-off", "EVENT", reel_option_string, OWN(script.switch_off), "stop printing at a sample of EVENT" },
	{ 0, "show-on-off-events", FLAG(script.shows_switching), "print the samples that switch, too" },
	{ 0, "ns", FLAG(script.in_ns), "print times with nine decimals" },
	{ 0, "deltatime", FLAG(script.since_previous), "print the time since the previous line" },
	{ 0, "reltime", FLAG(script.since_first), "print the time since the first line" },
	{ 'L', "Latency", FLAG(script.latency), "narrow the name and CPU columns" },
	{ 0, "perf-style", "6.1|7.2", set_style, OWN(script.like_perf_7), "which perf's text to give (default: 6.1)" },
	{ 0, "header", FLAG(header), "start with the recording's description" },
	{ 0, "header-only", FLAG(header_only), "print that description alone" },
	{ 0, "show-task-events", FLAG(script.show.tasks), "also print forks, exits and changes of name" },
	{ 0, "show-mmap-events", FLAG(script.show.maps), "also print maps" },
	{ 0, "show-switch-events", FLAG(script.show.switches), "also print context switches" },
	{ 0, "show-lost-events", FLAG(script.show.losses), "also print losses" },
	{ 0, "show-namespace-events", FLAG(script.show.namespaces), "also print namespaces" },
	{ 0, "show-cgroup-events", FLAG(script.show.cgroups), "also print cgroups" },
	{ 0, "show-round-events", FLAG(script.show.rounds), "also print round markers" },
	{ 0, "show-bpf-events", FLAG(script.show.bpf), "also print BPF programs and their symbols" },
	{ 0, "show-text-poke-events", FLAG(script.show.text_pokes), "also print changes to the kernel's code" },
	{ 'o', "output", "FILE", reel_option_string, OWN(output), "write the text to FILE" },
	/* These change perf's messages, its comments, or nothing. */
	{ 'v', "verbose", NULL, reel_option_ignore, 0, NULL },
	{ 'a', "all-cpus", NULL, reel_option_ignore, 0, NULL },
	{ 'I', "show-info", NULL, reel_option_ignore, 0, NULL },
	{ 0, "show-kernel-path", NULL, reel_option_ignore, 0, NULL },
	{ 0, "demangle-kernel", NULL, reel_option_ignore, 0, NULL },
	{ 0, "no-itrace", NULL, reel_option_ignore, 0, NULL },
	{ 0, "max-blocks", "N", reel_option_ignore, 0, NULL },
	{ 'D', "dump-raw-trace", REFUSED, "'perfreel dump' prints every record" },
	{ 0, "dump-unsorted-raw-trace", REFUSED, "'perfreel dump' prints every record" },
	{ 'd', "debug-mode", REFUSED, "'perfreel info' tells of losses and damage" },
	{ 'k', "vmlinux", REFUSED, "name the kernel's symbols with --kallsyms or --symfs" },
	{ 0, "per-event-dump", REFUSED, "run once for each event, with --event NAME -o FILE" },
	{ 0, "addr-range", REFUSED, "name the functions with -S" },
	{ 's', "script", REFUSED, NO_SCRIPTS },
	{ 'g', "gen-script", REFUSED, NO_SCRIPTS },
	{ 'l', "list", REFUSED, NO_SCRIPTS },
	{ 0, "dlfilter", REFUSED, "select samples with --where" },
	{ 0, "dlarg", REFUSED, "select samples with --where" },
	{ 0, "list-dlfilters", REFUSED, "select samples with --where" },
	{ 0, "itrace", REFUSED, USE_PERF },
	{ 0, "call-trace", REFUSED, USE_PERF },
	{ 0, "call-ret-trace", REFUSED, USE_PERF },
	{ 0, "insn-trace", REFUSED, USE_PERF },
	{ 0, "graph-function", REFUSED, USE_PERF },
	{ 0, "xed", REFUSED, USE_PERF },
	{ 0, "stitch-lbr", REFUSED, USE_PERF },
	{ 0, "guest-code", REFUSED, USE_PERF },
	{ 0, "guestkallsyms", REFUSED, USE_PERF },
	{ 0, "guestmodules", REFUSED, USE_PERF },
	{ 0, "guestmount", REFUSED, USE_PERF },
	{ 0, "guestvmlinux", REFUSED, USE_PERF },
	{ 0 },
};

/** As in perf, a recording with stack dumps shows inlined frames unasked. */
static struct reel_error *choose_inlines(struct reel_reading *reading)
{
	const struct settings *settings = reading->context;
	reading->symbol_options.inlines = settings->shows_inlines;
	REEL_EACH(event, &reading->recording->kinds)
		reading->symbol_options.inlines |= ((*event)->attr.sample_type & PERF_SAMPLE_STACK_USER) != 0;
	reading->symbol_options.inlines &= !settings->hides_inlines;
	return NULL;
}

extern const struct reel_command reel_command_script;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	REEL_LOCAL(settings) settings = { 0 };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_SYMBOLS | REEL_READING_SPANS | REEL_READING_STREAM,
					     .prepare = choose_inlines,
					     .context = &settings };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_script, options, &settings, argc, argv));
	if (settings.script.since_first && settings.script.since_previous)
		return reel_error_new(REEL_ERR_USAGE, "--reltime and --deltatime exclude each other; give one of them");
	if (reading.symbol_options.source_lines)
		REEL_TRY(reel_script_fields_parse(&settings.script.fields, "+srcline"));
	if (reel_script_fields_named(&settings.script.fields) & REEL_SCRIPT_SRCLINE)
		reading.symbol_options.source_lines = true;
	REEL_TRY(reel_reading_open(&reading));
	REEL_AUTO(reel_outfile) output = NULL;
	REEL_TRY(reel_text_output_open(&reading, settings.output, &output));
	if (settings.header || settings.header_only)
		REEL_TRY(reel_text_output_headers(&reading, output));
	if (!settings.header_only)
		REEL_TRY(reel_script_write(reading.query, reading.symbols, &settings.script, output->fd));
	return reel_text_output_finish(&reading, output);
}

const struct reel_command reel_command_script = {
	.name = "script",
	.summary = "print samples as perf script does",
	.usage = "[OPTIONS] [FILE...]",
	.details =
		"Samples come in exact time order, in the text that flame graph scripts and FlameScope read.\n\n"
		"Fields: comm pid tid cpu misc tod time period event trace bpf-output ip sym symoff dso dsoff srcline\n"
		"addr phys_addr data_src weight ins_lat data_page_size code_page_size iregs uregs brstack brstacksym\n"
		"brstackoff flags. After hw:, sw:, trace:, raw: or break:, a list applies to those events alone.\n",
	.examples = "perfreel script | stackcollapse-perf.pl | flamegraph.pl >flame.svg\n"
		    "perfreel script -F comm,pid,tid,time,event,trace --ns --time -2s,\n"
		    "perfreel script --inline -F +srcline --comm server\n"
		    "perfreel script --event sched_switch --where 'prev_state & 2'\n"
		    "perf record -o - -g -- ./app | perfreel script -i -\n",
	.run = run,
};
