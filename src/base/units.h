/* Numbers, sizes, durations and clock times, as people type and read them. Parse errors are REEL_ERR_USAGE. */
#pragma once

#include <stdbool.h>
#include <time.h>

#include "base/error.h"

/** Decimal, or hexadecimal after 0x. */
struct reel_error *reel_parse_number(const char *text, uint64_t max, uint64_t *value);
/** "250us", "1.5s", "2m", "1h", "7d". A bare number counts in `bare_unit` ns; if that is 0, only "0" may be bare. */
struct reel_error *reel_parse_duration(const char *text, uint64_t bare_unit, uint64_t *ns);
/** "4096", "300K", "64M", "1.5GiB": powers of 1,024. */
struct reel_error *reel_parse_size(const char *text, uint64_t *bytes);

/** Returned by value, so that `reel_format_size(n).text` can be an argument of printf. */
struct reel_label {
	char text[48];
};

/** "1.50 s", "250 us". */
struct reel_label reel_format_duration(uint64_t ns);
/** "64.0 MiB". */
struct reel_label reel_format_size(uint64_t bytes);
/** "1,234,567". */
struct reel_label reel_format_count(uint64_t count);
/** "1234.000000567", as the time selectors take it. */
struct reel_label reel_format_seconds(uint64_t ns);
/** Nanoseconds since 1970 as "2026-01-31T12:00:00.000000000Z". */
struct reel_label reel_format_wall(uint64_t ns);

uint64_t reel_clock_now(clockid_t clock);
