/*
 * A process's memory as CPython's. The first byte picks the version, and the rest is mapped at BASE, with _PyRuntime at
 * its start. Pointers into it need only their low 16 bits to be right, so that mutations find them.
 */
#include "fuzz.h"
#include "symbols/interpreters/cpython.h"

#define BASE 0x10000
#define CODE_TYPE 0x77
#define TID 7

static bool read_page(void *context, uint64_t address, uint8_t *page)
{
	const struct reel_bytes *image = context;
	size_t offset = address % BASE;
	if (offset >= image->size)
		return false;
	memset(page, 0, REEL_TARGET_PAGE);
	memcpy(page, image->data + offset, REEL_MIN(REEL_TARGET_PAGE, image->size - offset));
	return true;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	if (!size)
		return 0;
	static struct reel_target_memory memory = { .read_page = read_page };
	memory.context = &(struct reel_bytes){ data + 1, size - 1 };
	reel_target_memory_begin(&memory, 1024);
	REEL_LOCAL(reel_cpython) python = { .exports = { 0x030000f0 | (11 + *data % 4) << 16, BASE,
							 .code_type = CODE_TYPE } };
	REEL_LOCAL(reel_script_stack) stack = { 0 };
	if (!reel_cpython_open(&python, &memory))
		return 0;
	// The second round uses what the first has kept.
	for (int round = 0; round < 2 && reel_cpython_read(&python, &memory, TID, *data & 4, &stack); round++) {
		REEL_EACH(frame, &stack.frames) {
			if (!frame->entry && !strchr((const char *)stack.names.data + frame->name, ':'))
				abort();
		}
	}
	return 0;
}
