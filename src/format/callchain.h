/* What perfreel adds to the call chains of samples. */
#pragma once

#include <stdint.h>
#include <string.h>

/**
 * The last entry of a chain that does not reach the start of its thread. It spells "truncate", and is no valid address
 * on any architecture. A context marker would not do, as perf drops a chain with one that it does not know.
 */
#define REEL_TRUNCATED_FRAME UINT64_C(0x7472756e63617465)
#define REEL_TRUNCATED_NAME "[truncated]"

/*
 * The frame of an interpreted function is an address that no process can have. An MMAP2 record of its process names the
 * function by its path, "[python] FILE:FUNCTION", and the distance from the start of that map is the line, or 0.
 */
#define REEL_SCRIPT_ADDRESSES (UINT64_C(0x70) << 56)
#define REEL_SCRIPT_ADDRESS_COUNT (UINT64_C(1) << 56)
#define REEL_SCRIPT_LINES (UINT64_C(1) << 20)
#define REEL_PYTHON_PREFIX "[python] "

/** The "FILE:FUNCTION" in a map's path, or NULL if it names no interpreted function. */
static inline const char *reel_script_name(const char *path)
{
	size_t length = strlen(REEL_PYTHON_PREFIX);
	return !strncmp(path, REEL_PYTHON_PREFIX, length) && strchr(path, ':') ? path + length : NULL;
}
