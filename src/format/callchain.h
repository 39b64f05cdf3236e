/* What perfreel adds to the call chains of samples. */
#pragma once

#include <stdint.h>

/**
 * The last entry of a chain that does not reach the start of its thread. It spells "truncate", and is no valid address
 * on any architecture. A context marker would not do, as perf drops a chain with one that it does not know.
 */
#define REEL_TRUNCATED_FRAME UINT64_C(0x7472756e63617465)
#define REEL_TRUNCATED_NAME "[truncated]"
