/* The daemon's configuration. */
#include "daemon/config.h"
#include "fuzz.h"

static struct reel_error *accept_arguments(const struct reel_arguments *arguments, struct reel_recorder_plan *plan)
{
	(void)arguments;
	REEL_TRY_ALLOC(plan->output = strdup("perf.data"));
	return NULL;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	REEL_LOCAL(reel_config) config = { 0 };
	const struct reel_config_source source = { .path = "fuzz.conf", .inspect = accept_arguments };
	reel_fuzz_passes(reel_config_parse(&source, (struct reel_bytes){ data, size }, &config));
	return 0;
}
