#include "daemon/status_text.h"

#include <inttypes.h>

#include "base/escape.h"
#include "base/json.h"
#include "base/units.h"

enum field_type { FLAG, NUMBER, GAUGE, COUNTER, SECONDS };

/** Every field that is no text. Those with a metric's name go to Prometheus, behind "perfreel_". */
static const struct field {
	const char *line, *name;
	enum field_type type;
	const char *metric, *help;
} fields[] = {
	{ "daemon", "pid", NUMBER, NULL, NULL },
	{ "daemon", "uptime_ns", SECONDS, "daemon_uptime_seconds", "Time since the daemon started." },
	{ "daemon", "disk_bytes", GAUGE, "daemon_disk_bytes", "Disk space that all recorders use." },
	{ "daemon", "disk_budget_bytes", GAUGE, "daemon_disk_budget_bytes", "The limit on that space, or 0." },
	{ "daemon", "removed", COUNTER, "daemon_removed_total", "Recordings removed to keep within the budget." },
	{ "daemon", "reloads", COUNTER, "daemon_reloads_total", "Configurations taken after the first." },
	{ "daemon", "config_is_bad", FLAG, "daemon_config_is_bad",
	  "Whether the file was refused, so an older one runs." },
	{ "daemon", "rejected_requests", COUNTER, "daemon_rejected_requests_total", "Control requests turned away." },
	{ "recorder", "pid", NUMBER, NULL, NULL },
	{ "recorder", "uptime_ns", SECONDS, "uptime_seconds", "Time since the recorder started." },
	{ "recorder", "restarts", COUNTER, "restarts_total", "Times that the daemon found the recorder dead." },
	{ "recorder", "window_ns", SECONDS, "window_seconds", "The window that was asked for." },
	{ "recorder", "coverage_ns", SECONDS, "coverage_seconds", "The time that a snapshot would hold now." },
	{ "recorder", "coverage_start_ns", NUMBER, NULL, NULL },
	{ "recorder", "coverage_end_ns", NUMBER, NULL, NULL },
	{ "recorder", "shortened", FLAG, "window_is_shortened", "Whether the memory budget cuts the window short." },
	{ "recorder", "memory_bytes", GAUGE, "memory_bytes", "Bytes of records held." },
	{ "recorder", "budget_bytes", GAUGE, "budget_bytes", "The limit on those bytes." },
	{ "recorder", "samples", COUNTER, "samples_total", "Samples read from the kernel." },
	{ "recorder", "samples_per_second", GAUGE, "samples_per_second", "The recent rate of samples." },
	{ "recorder", "bytes_read", COUNTER, "read_bytes_total", "Bytes read from the kernel." },
	{ "recorder", "lost", COUNTER, "lost_total", "Records that the kernel dropped because a ring was full." },
	{ "recorder", "dropped", COUNTER, "dropped_total", "Records dropped because the output failed or was slow." },
	{ "recorder", "late", COUNTER, "late_total", "Records that arrived out of order, and were kept." },
	{ "recorder", "stacks_truncated", COUNTER, "stacks_truncated_total", "Stacks of -g that are not whole." },
	{ "recorder", "stacks_skipped", COUNTER, "stacks_skipped_total",
	  "Those of them that unwinding had no time for." },
	{ "recorder", "throttles", COUNTER, "throttles_total", "Times that the kernel throttled an event." },
	{ "recorder", "tasks", GAUGE, "tasks", "Threads being tracked." },
	{ "recorder", "snapshots", COUNTER, "snapshots_total", "Snapshots completed." },
	{ "recorder", "snapshots_pending", GAUGE, "snapshots_pending", "Snapshots asked for and not yet complete." },
	{ "recorder", "snapshots_failed", COUNTER, "snapshots_failed_total", "Snapshots refused or not written." },
	{ "recorder", "rotations", COUNTER, "rotations_total", "Files completed by rotation." },
	{ "recorder", "bytes_written", COUNTER, "written_bytes_total", "Bytes written to recordings." },
	{ "recorder", "hook_failures", COUNTER, "hook_failures_total",
	  "Runs of --on-snapshot that failed or were skipped." },
	{ "recorder", "rejected_requests", COUNTER, "rejected_requests_total", "Control requests turned away." },
	{ "trigger", "fired", COUNTER, "trigger_fired_total", "Times that a rule was met." },
	{ "trigger", "held_back", COUNTER, "trigger_held_back_total", "Firings that gave no snapshot." },
	{ "file", "bytes", NUMBER, NULL, NULL },
	{ "file", "samples", NUMBER, NULL, NULL },
	{ "file", "start_ns", NUMBER, NULL, NULL },
	{ "file", "end_ns", NUMBER, NULL, NULL },
	{ "file", "shortened", FLAG, NULL, NULL },
};

static const char *text_of(const struct reel_message *line, const char *name)
{
	const char *text = reel_message_get(line, name);
	return text ? text : "";
}

/** The rules of a recorder are the lines that follow its own. */
static const struct reel_message *next_trigger(const struct reel_reply *reply, const struct reel_message *line)
{
	return ++line < reply->lines.items + reply->lines.count && reel_message_is(line, "trigger") ? line : NULL;
}

/* Text */

#define COUNT(name) reel_format_count(reel_message_get_number(line, name)).text
#define SIZE(name) reel_format_size(reel_message_get_number(line, name)).text
#define DURATION(name) reel_format_duration(reel_message_get_number(line, name)).text
#define LABEL "  %-11s "

static void print_text(struct reel_buffer *out, const struct reel_message *line, const char *name)
{
	reel_escape_text(out, text_of(line, name), strlen(text_of(line, name)));
}

static void print_row(struct reel_buffer *out, const char *label, const struct reel_message *line, const char *name)
{
	if (!*text_of(line, name))
		return;
	reel_buffer_printf(out, LABEL, label);
	print_text(out, line, name);
	reel_buffer_char(out, '\n');
}

static void print_process(struct reel_buffer *out, const struct reel_message *line)
{
	if (reel_message_get(line, "pid"))
		reel_buffer_printf(out, ", pid %" PRIu64, reel_message_get_number(line, "pid"));
	if (reel_message_get(line, "uptime_ns"))
		reel_buffer_printf(out, ", up %s", DURATION("uptime_ns"));
	if (reel_message_get_number(line, "restarts"))
		reel_buffer_printf(out, ", restarts: %s", COUNT("restarts"));
	reel_buffer_char(out, '\n');
}

static void print_daemon(struct reel_buffer *out, const struct reel_message *line)
{
	reel_buffer_text(out, "daemon");
	print_process(out, line);
	print_row(out, "config", line, "config");
	print_row(out, "base", line, "base");
	reel_buffer_printf(out, LABEL "%s", "disk", SIZE("disk_bytes"));
	if (reel_message_get_number(line, "disk_budget_bytes"))
		reel_buffer_printf(out, " of %s; recordings removed: %s", SIZE("disk_budget_bytes"), COUNT("removed"));
	reel_buffer_char(out, '\n');
	print_row(out, "last error", line, "last_error");
}

static void print_figures(struct reel_buffer *out, const struct reel_message *line)
{
	reel_buffer_printf(out, LABEL "%s", "coverage", DURATION("coverage_ns"));
	if (reel_message_get(line, "window_ns"))
		reel_buffer_printf(out, " of a %s window", DURATION("window_ns"));
	reel_buffer_text(out, reel_message_get_number(line, "shortened") ? ", cut short by --budget\n" : "\n");
	reel_buffer_printf(out, LABEL "%s of %s\n", "memory", SIZE("memory_bytes"), SIZE("budget_bytes"));
	reel_buffer_printf(out, LABEL "%s a second, %s in all\n", "samples", COUNT("samples_per_second"),
			   COUNT("samples"));
	reel_buffer_printf(out, LABEL "%s in the kernel, %s for the output\n", "lost", COUNT("lost"), COUNT("dropped"));
	reel_buffer_printf(out, LABEL "%s complete, %s pending, %s failed\n", "snapshots", COUNT("snapshots"),
			   COUNT("snapshots_pending"), COUNT("snapshots_failed"));
	if (reel_message_get_number(line, "rotations"))
		reel_buffer_printf(out, LABEL "%s\n", "rotations", COUNT("rotations"));
}

static void print_recorder(struct reel_buffer *out, const struct reel_reply *reply, const struct reel_message *recorder)
{
	print_text(out, recorder, "recorder");
	reel_buffer_text(out, ": ");
	print_text(out, recorder, "state");
	print_process(out, recorder);
	if (reel_message_get(recorder, "coverage_ns"))
		print_figures(out, recorder);
	for (const struct reel_message *line = recorder; (line = next_trigger(reply, line));) {
		reel_buffer_printf(out, LABEL, "trigger");
		print_text(out, line, "rule");
		reel_buffer_printf(out, ": %s fired, %s held back\n", COUNT("fired"), COUNT("held_back"));
	}
	print_row(out, "last file", recorder, "last_file");
	print_row(out, "last cause", recorder, "last_summary");
	print_row(out, "last error", recorder, "last_error");
	print_row(out, "last exit", recorder, "last_exit");
}

void reel_status_text_print(const struct reel_reply *reply, struct reel_buffer *out)
{
	REEL_EACH(line, &reply->lines) {
		if (reel_message_is(line, "daemon")) {
			print_daemon(out, line);
		} else if (reel_message_is(line, "recorder")) {
			print_recorder(out, reply, line);
		} else if (reel_message_is(line, "file")) {
			print_text(out, line, "path");
			reel_buffer_char(out, '\n');
		}
	}
}

/* JSON */

static const struct field *find_field(const struct reel_message *line, const char *name)
{
	for (size_t i = 0; i < REEL_COUNT(fields); i++)
		if (reel_message_is(line, fields[i].line) && !strcmp(fields[i].name, name))
			return &fields[i];
	return NULL;
}

static void json_fields(struct reel_json *json, const struct reel_message *line)
{
	for (size_t i = 0; i < line->count; i++) {
		const char *name = line->fields[i].name;
		const struct field *field = find_field(line, name);
		if (field && field->type == FLAG)
			reel_json_bool(json, name, reel_message_get_number(line, name));
		else if (field)
			reel_json_u64(json, name, reel_message_get_number(line, name));
		else
			reel_json_string(json, reel_message_is(line, name) ? "name" : name, line->fields[i].value);
	}
	if ((reel_message_is(line, "recorder") || reel_message_is(line, "daemon")) &&
	    !reel_message_get(line, "last_error"))
		reel_json_string(json, "last_error", NULL);
}

static void json_triggers(struct reel_json *json, const struct reel_reply *reply, const struct reel_message *line)
{
	reel_json_open(json, "triggers", '[');
	while ((line = next_trigger(reply, line))) {
		reel_json_open(json, NULL, '{');
		json_fields(json, line);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

static void json_lines(struct reel_json *json, const struct reel_reply *reply, const char *key, const char *word)
{
	reel_json_open(json, key, '[');
	REEL_EACH(line, &reply->lines) {
		if (!reel_message_is(line, word))
			continue;
		reel_json_open(json, NULL, '{');
		json_fields(json, line);
		if (reel_message_is(line, "recorder"))
			json_triggers(json, reply, line);
		reel_json_close(json, '}');
	}
	reel_json_close(json, ']');
}

void reel_status_text_json(const struct reel_reply *reply, bool is_status, const struct reel_error *error,
			   struct reel_buffer *out)
{
	struct reel_json json = { .out = out };
	reel_json_open(&json, NULL, '{');
	reel_json_bool(&json, "ok", !error);
	if (error)
		reel_json_string(&json, "error", error->message);
	json_lines(&json, reply, is_status ? "daemons" : "files", is_status ? "daemon" : "file");
	json_lines(&json, reply, is_status ? "recorders" : "failures", is_status ? "recorder" : "failure");
	reel_json_close(&json, '}');
	reel_buffer_char(out, '\n');
}

/* Prometheus */

static void put_label(struct reel_buffer *out, char separator, const struct reel_message *line, const char *name)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	print_text(&text, line, name);
	reel_buffer_printf(out, "%c%s=\"", separator, name);
	for (const char *at = reel_buffer_string(&text); *at; at++) {
		if (*at == '"' || *at == '\\')
			reel_buffer_char(out, '\\');
		reel_buffer_char(out, *at);
	}
	reel_buffer_char(out, '"');
}

static void put_series(struct reel_buffer *out, const struct field *field, const struct reel_message *line,
		       bool *is_first)
{
	if (*is_first)
		reel_buffer_printf(out, "# HELP perfreel_%s %s\n# TYPE perfreel_%s %s\n", field->metric, field->help,
				   field->metric, field->type == COUNTER ? "counter" : "gauge");
	*is_first = false;
	reel_buffer_printf(out, "perfreel_%s", field->metric);
	put_label(out, '{', line, reel_message_is(line, "daemon") ? "base" : "recorder");
	if (reel_message_is(line, "trigger"))
		put_label(out, ',', line, "rule");
	reel_buffer_text(out, "} ");
}

void reel_status_text_prometheus(const struct reel_reply *reply, struct reel_buffer *out)
{
	static const struct field up = { "recorder", "state", GAUGE, "recording",
					 "Whether the recorder's events are on." };
	bool is_first = true;
	REEL_EACH(line, &reply->lines) {
		if (!reel_message_is(line, up.line))
			continue;
		put_series(out, &up, line, &is_first);
		reel_buffer_printf(out, "%d\n", !strcmp(text_of(line, up.name), "recording"));
	}
	for (const struct field *field = fields; field < fields + REEL_COUNT(fields); field++) {
		is_first = true;
		REEL_EACH(line, &reply->lines) {
			if (!field->metric || !reel_message_is(line, field->line) ||
			    !reel_message_get(line, field->name))
				continue;
			put_series(out, field, line, &is_first);
			uint64_t value = reel_message_get_number(line, field->name);
			if (field->type == SECONDS)
				reel_buffer_printf(out, "%s\n", reel_format_seconds(value).text);
			else
				reel_buffer_printf(out, "%" PRIu64 "\n", value);
		}
	}
}
