/* The clocks as the kernel reads them when it stamps a record. A time namespace shifts ours, but not the kernel's. */
#pragma once

#include <stdint.h>
#include <time.h>

/** In nanoseconds. Any thread may ask. */
uint64_t reel_host_clock_now(clockid_t id);
