/* The same bytes as a jitdump, as a perf-PID.map, and as the notes on that map's growth. */
#include "fuzz.h"
#include "symbols/jit.h"

static void look_up(const struct reel_jit *jit, const struct reel_jit_codes *codes)
{
	REEL_LOCAL(reel_buffer) name = { 0 };
	REEL_EACH(code, codes) {
		bool is_ambiguous;
		const struct reel_jit_code *found = reel_jit_find(jit, code->start, code->by, &is_ambiguous);
		name.size = 0;
		if (found)
			reel_buffer_add(&name, found->name, found->name_length);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	REEL_LOCAL(reel_jit) jit = { 0 };
	reel_buffer_add(&jit.dump, data, size);
	reel_buffer_add(&jit.map, data, size);
	reel_buffer_add(&jit.growth, data + size / 2, size % 2 ? size / 2 : 0);
	if (reel_jit_parse(&jit, size % 3 != 0)) {
		look_up(&jit, &jit.dumped);
		look_up(&jit, &jit.mapped);
	}
	return 0;
}
