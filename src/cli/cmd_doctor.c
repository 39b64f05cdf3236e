/* perfreel doctor */
#include <inttypes.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/json.h"
#include "capture/checkup.h"
#include "capture/machine.h"
#include "cli/options.h"
#include "os/io.h"

extern const struct reel_command reel_command_doctor;

struct report {
	bool as_json, can_record;
	size_t count;
	struct reel_json json;
};

static const struct reel_option options[] = {
	{ 0, "json", NULL, reel_option_flag, offsetof(struct report, as_json), "print one JSON object" },
	{ 0 },
};

/** The cause on one line, and each remedy on its own. */
static void print_problem(struct reel_buffer *out, const char *problem)
{
	while (*problem) {
		const char *end = strstr(problem, "; ");
		size_t length = end ? (size_t)(end - problem) : strlen(problem);
		reel_buffer_text(out, "       ");
		reel_escape_text(out, problem, length);
		reel_buffer_char(out, '\n');
		problem += length + (end ? 2 : 0);
	}
}

static void print_finding(void *context, const struct reel_finding *finding)
{
	struct report *report = context;
	struct reel_json *json = &report->json;
	if (!report->count++)
		report->can_record = !finding->problem;
	if (!report->as_json) {
		reel_buffer_printf(json->out, "%-5s%s\n", finding->problem ? "no" : "yes", finding->subject);
		print_problem(json->out, finding->problem ? finding->problem : "");
		return;
	}
	reel_json_open(json, finding->key, '{');
	reel_json_bool(json, "ok", !finding->problem);
	reel_json_string(json, "problem", finding->problem);
	reel_json_close(json, '}');
}

static void print_heading(struct report *report)
{
	struct reel_json *json = &report->json;
	struct utsname names;
	uname(&names);
	int64_t paranoid = reel_kernel_setting("perf_event_paranoid", REEL_PARANOID_UNKNOWN);
	if (!report->as_json) {
		reel_buffer_printf(json->out, "What user %u can record on Linux %s", geteuid(), names.release);
		if (paranoid != REEL_PARANOID_UNKNOWN)
			reel_buffer_printf(json->out, ", with kernel.perf_event_paranoid at %" PRId64, paranoid);
		reel_buffer_text(json->out, ":\n\n");
		return;
	}
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "kernel", names.release);
	reel_json_u64(json, "uid", geteuid());
	if (paranoid != REEL_PARANOID_UNKNOWN)
		reel_json_i64(json, "paranoid", paranoid);
	reel_json_open(json, "checks", '{');
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	REEL_LOCAL(reel_buffer) out = { 0 };
	struct report report = { .json.out = &out };
	const struct reel_option_group group = { "Options", options, &report };
	REEL_TRY(reel_options_parse(&reel_command_doctor, &group, 1, argc, argv, NULL));
	print_heading(&report);
	REEL_TRY(reel_checkup_run(print_finding, &report));
	if (report.as_json) {
		reel_json_close(&report.json, '}');
		reel_json_close(&report.json, '}');
		reel_buffer_char(&out, '\n');
	}
	*status = !report.can_record;
	return reel_io_flush(STDOUT_FILENO, "standard output", &out);
}

const struct reel_command reel_command_doctor = {
	.name = "doctor",
	.summary = "say what you can record here, and how to get the rest",
	.usage = "[--json]",
	.details = "It changes nothing. The exit status is 1 if nothing at all can be recorded.",
	.examples = "perfreel doctor\n"
		    "sudo perfreel doctor --json",
	.run = run,
};
