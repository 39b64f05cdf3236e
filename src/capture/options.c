#include "capture/options.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/units.h"
#include "capture/machine.h"

#define MAX_STACK_BYTES 65528 // The largest multiple of 8 that the attr allows.
#define MAX_RING_SIZE REEL_MIB(2048)
#define USUAL_MAX_FREQUENCY 100000

struct reel_error *reel_capture_parse_stacks(const char *text, struct reel_stack_options *stacks)
{
	static const struct {
		const char *name;
		enum reel_call_graph mode;
	} modes[] = { { "fp", REEL_CALL_GRAPH_FP },
		      { "whole", REEL_CALL_GRAPH_WHOLE },
		      { "dwarf", REEL_CALL_GRAPH_DWARF },
		      { "no", REEL_CALL_GRAPH_NONE },
		      { "none", REEL_CALL_GRAPH_NONE } };
	size_t length = strcspn(text, ",");
	for (size_t i = 0; i < REEL_COUNT(modes); i++) {
		if (strlen(modes[i].name) != length || strncmp(text, modes[i].name, length) != 0)
			continue;
		uint64_t size = 0;
		if (text[length])
			REEL_TRY(reel_parse_size(text + length + 1, &size));
		if (size > MAX_STACK_BYTES)
			return reel_error_new(REEL_ERR_USAGE, "the size in '%s' can be at most %d", text,
					      MAX_STACK_BYTES);
		*stacks = (struct reel_stack_options){ modes[i].mode, size };
		return NULL;
	}
	return reel_error_new(REEL_ERR_USAGE,
			      "'%s' is no way to record stacks; use whole[,BYTES], fp[,FRAMES], dwarf[,BYTES] or no",
			      text);
}

struct reel_error *reel_capture_parse_ring_size(const char *text, size_t *bytes)
{
	size_t size = sysconf(_SC_PAGESIZE);
	uint64_t wanted;
	REEL_TRY(reel_parse_size(text, &wanted));
	if (wanted <= MAX_RING_SIZE && !text[strspn(text, "0123456789")])
		wanted *= size;
	if (!wanted || wanted > MAX_RING_SIZE)
		return reel_error_new(REEL_ERR_USAGE, "a ring holds from one page to %s, not '%s'",
				      reel_format_size(MAX_RING_SIZE).text, text);
	while (size < wanted)
		size *= 2;
	*bytes = size;
	return NULL;
}

struct reel_error *reel_capture_parse_frequency(const char *text, uint64_t *frequency)
{
	if (!strcmp(text, "max")) {
		*frequency = reel_kernel_setting("perf_event_max_sample_rate", USUAL_MAX_FREQUENCY);
		return NULL;
	}
	REEL_TRY(reel_parse_number(text, INT32_MAX, frequency));
	return *frequency ? NULL : reel_error_new(REEL_ERR_USAGE, "a frequency must be at least 1");
}
