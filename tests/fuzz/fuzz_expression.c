/* What people type. The first byte picks the language: events, triggers, selectors or spans. */
#include "capture/spec.h"
#include "fuzz.h"
#include "query/query.h"
#include "triggers/trigger_rule.h"

/* It looks in made-up folders, and at no program, so that no input leads it to a file of this machine. */
static struct reel_error *parse_events(const char *text)
{
	REEL_AUTO(reel_machine) machine = NULL;
	REEL_LOCAL(reel_specs) specs = { 0 };
	if (strchr(text, '/') && (strstr(text, "probe:") || strstr(text, "usdt:")))
		return NULL;
	REEL_TRY(reel_machine_new(&(struct reel_kernel){ .sysfs = ".", .tracefs = "." }, &machine));
	return reel_specs_parse(&specs, machine, text);
}

static struct reel_error *run_query(const struct reel_query_options *options)
{
	const char *path = reel_fuzz_recording();
	REEL_AUTO(reel_recording) recording = NULL;
	REEL_AUTO(reel_query) query = NULL;
	REEL_TRY(reel_recording_open(&path, 1, &(struct reel_recording_options){ .threads = 1 }, &recording));
	REEL_TRY(reel_query_open(recording, options, &query));
	return reel_query_run(query, &(struct reel_pass){ .order = REEL_ORDER_TIME });
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	REEL_AUTO_FREE const char *text = reel_fuzz_text(data + 1, size - 1);
	REEL_LOCAL(reel_trigger_rule) rule = { 0 };
	REEL_LOCAL(reel_span_needs) needs = { 0 };
	struct reel_selection selection = { 0 };
	const char **selectors[] = { &selection.where, &selection.time, &selection.comm, &selection.cpu,
				     &selection.event };
	if (data[0] == 'e') {
		reel_fuzz_passes(parse_events(text));
	} else if (data[0] == 't') {
		reel_fuzz_passes(reel_trigger_rule_parse(text, &rule));
	} else if (data[0] == 's') {
		if (reel_fuzz_passes(reel_spans_needs(&text, 1, false, &needs)))
			reel_fuzz_passes(run_query(&(struct reel_query_options){ .spans = &text, .span_count = 1 }));
	} else {
		*selectors[(data[0] ^ '0') % REEL_COUNT(selectors)] = text;
		reel_fuzz_passes(run_query(&(struct reel_query_options){ .selection = &selection }));
	}
	return 0;
}
