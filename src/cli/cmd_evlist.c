#include <inttypes.h>

#include "cli/text_output.h"
#include "format/features.h"
#include "os/io.h"
#include "text/header_text.h"
#include "text/text.h"

struct request {
	bool frequency, verbose, groups, fields;
};

#define FLAG(member) NULL, reel_option_flag, offsetof(struct request, member)

static const struct reel_option options[] = {
	{ 'F', "freq", FLAG(frequency), "show each event's frequency or period" },
	{ 'v', "verbose", FLAG(verbose), "show all that its attr sets" },
	{ 'g', "group", FLAG(groups), "show groups in braces" },
	{ 0, "trace-fields", FLAG(fields), "show the fields of tracepoints" },
	{ 0 },
};

static void print_fields(const struct reel_tracepoint *tracepoint, struct reel_buffer *out)
{
	const char *before = "trace_fields: ";
	for (size_t i = 0; i < tracepoint->field_count; i++) {
		if (strncmp(tracepoint->fields[i].name, "common_", strlen("common_")) == 0)
			continue;
		reel_buffer_text(out, before);
		reel_text_name(out, tracepoint->fields[i].name, 0);
		before = ",";
	}
}

/* This command of perf's writes "name: value" where the others write "name = value". */
static void print_attr(const struct reel_attr *attr, struct reel_buffer *out)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_attr_print(attr, &text);
	const char *rest = reel_buffer_string(&text);
	for (const char *equals; (equals = strstr(rest, " = ")); rest = equals + strlen(" = "))
		reel_buffer_printf(out, "%.*s: ", (int)(equals - rest), rest);
	reel_buffer_text(out, rest);
	out->failed |= text.failed;
}

static void print_event(const struct request *request, const struct reel_event *event, struct reel_buffer *out)
{
	const struct reel_attr *attr = &event->attr;
	reel_text_name(out, event->name, 0);
	reel_buffer_text(out, request->verbose || request->frequency ? ": " : "");
	if (request->verbose)
		print_attr(attr, out);
	else if (request->frequency)
		reel_buffer_printf(out, "sample_%s=%" PRIu64, reel_attr_has(attr, REEL_ATTR_FREQ) ? "freq" : "period",
				   attr->sample_period);
	if (!request->fields)
		return;
	reel_buffer_text(out, request->verbose || request->frequency ? ", " : ": ");
	if (event->tracepoint)
		print_fields(event->tracepoint, out);
	else
		reel_buffer_text(out, "(not a tracepoint)");
}

static void print_events(const struct request *request, const struct reel_meta *meta, struct reel_buffer *out)
{
	for (size_t at = 0, count; at < meta->events.count; at += count) {
		const char *group = request->groups ? reel_event_group(meta->events.items[at], &count) : NULL;
		count = group ? count : 1;
		if (group) {
			reel_text_name(out, strcmp(group, REEL_ANONYMOUS_GROUP) != 0 ? group : "", 0);
			reel_buffer_char(out, '{');
		}
		for (size_t i = at; i < at + count; i++) {
			reel_buffer_text(out, i > at ? "," : "");
			print_event(request, meta->events.items[i], out);
		}
		reel_buffer_text(out, group ? "}\n" : "\n");
	}
}

extern const struct reel_command reel_command_evlist;

static struct reel_error *run(int argc, char **argv, int *status)
{
	(void)status;
	struct request request = { 0 };
	REEL_LOCAL(reel_reading) reading = { .uses = REEL_READING_STREAM };
	REEL_TRY(reel_reading_parse(&reading, &reel_command_evlist, options, &request, argc, argv));
	REEL_TRY(reel_reading_open(&reading));
	REEL_AUTO(reel_outfile) output = NULL;
	REEL_TRY(reel_text_output_open(&reading, NULL, &output));
	REEL_LOCAL(reel_buffer) text = { 0 };
	REEL_EACH(part, &reading.recording->parts)
		print_events(&request, part->input->meta, &text);
	REEL_TRY(reel_io_flush(output->fd, output->name, &text));
	return reel_text_output_finish(&reading, output);
}

const struct reel_command reel_command_evlist = {
	.name = "evlist",
	.summary = "name a recording's events",
	.usage = "[OPTIONS] [FILE...]",
	.examples = "perfreel evlist -i perf.data\nperfreel evlist --trace-fields",
	.is_for_perf_scripts = true,
	.run = run,
};
