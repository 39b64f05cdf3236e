#include "symbols/interpreters/cpython_layout.h"

#include <string.h>

#define OLDEST_MINOR 11
#define FIRST_WITH_DEBUG_OFFSETS 13
#define FINAL_RELEASE 0xf0
#define DEBUG_COOKIE "xdebugpy"
#define DEBUG_FREE_THREADED 16
#define LARGEST_OFFSET REEL_MIB(1)

/**
 * In the order of the members. For 3.11 and 3.12 these are the offsets. Later versions start _PyRuntime with a struct
 * _Py_DebugOffsets that lists them, and these are the places in that. Neither changes within a minor version.
 */
static const uint16_t offsets[][REEL_PY_MEMBERS] = {
	{ 40, 0, 16, 8, 160, 56, 48, 32, 56, 68, 112, 128, 136, 72, 184, 48 },
	{ 40, 0, 72, 8, 144, 56, 8, 0, 56, 70, 112, 128, 136, 68, 192, 40 },
	{ 40, 64, 72, 168, 200, 184, 232, 240, 248, 264, 280, 296, 304, 312, 344, 560 },
	{ 40, 64, 72, 192, 224, 208, 256, 264, 272, 288, 320, 336, 344, 352, 384, 640 },
};

bool reel_cpython_layout_find(struct reel_target_memory *memory, uint32_t version, uint64_t runtime,
			      struct reel_cpython_layout *layout)
{
	layout->minor = version >> 16 & 0xff;
	if (version >> 24 != 3 || (version & 0xff) != FINAL_RELEASE ||
	    layout->minor - OLDEST_MINOR >= REEL_COUNT(offsets))
		return false;
	bool is_listed = layout->minor >= FIRST_WITH_DEBUG_OFFSETS;
	char cookie[sizeof DEBUG_COOKIE - 1];
	// Objects have another header in a build without the global lock.
	if (is_listed && (!reel_target_memory_read(memory, runtime, cookie, sizeof cookie) ||
			  memcmp(cookie, DEBUG_COOKIE, sizeof cookie) != 0 ||
			  reel_target_memory_word(memory, runtime + DEBUG_FREE_THREADED)))
		return false;
	for (size_t i = 0; i < REEL_PY_MEMBERS; i++) {
		uint64_t offset = offsets[layout->minor - OLDEST_MINOR][i];
		offset = is_listed ? reel_target_memory_word(memory, runtime + offset) : offset;
		if (offset > LARGEST_OFFSET)
			return false;
		layout->at[i] = offset;
	}
	return true;
}
