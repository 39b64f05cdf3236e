#include "base/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "base/arith.h"

struct unit {
	const char *name;
	uint64_t size;
};

struct reel_error *reel_parse_number(const char *text, uint64_t max, uint64_t *value)
{
	char *end;
	errno = 0;
	*value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
	if (!isdigit((unsigned char)*text) || *end)
		return reel_error_new(REEL_ERR_USAGE, "'%s' is not a whole number", text);
	if (errno || *value > max)
		return reel_error_new(REEL_ERR_USAGE, "%s is too large; the most is %" PRIu64, text, max);
	return NULL;
}

/* Skips "12", "1.5" or ".5" and any blanks after it. NULL if the text starts with no such number. */
static const char *skip_decimal(const char *text)
{
	static const char digits[] = "0123456789";
	size_t whole = strspn(text, digits), point = text[whole] == '.';
	size_t fraction = point ? strspn(text + whole + 1, digits) : 0;
	const char *end = text + whole + point + fraction;
	return whole + fraction ? end + strspn(end, " ") : NULL;
}

/* Exact, where a double would round a timestamp's nanoseconds. False on overflow. */
static bool scale_decimal(const char *text, uint64_t unit, uint64_t *value)
{
	uint64_t whole = 0, fraction = 0;
	for (; isdigit((unsigned char)*text); text++)
		if (__builtin_mul_overflow(whole, 10, &whole) || __builtin_add_overflow(whole, *text - '0', &whole))
			return false;
	if (*text == '.')
		for (const char *digit = text + strspn(text + 1, "0123456789"); digit > text; digit--)
			fraction = (fraction + (uint64_t)(*digit - '0') * unit) / 10;
	return !__builtin_mul_overflow(whole, unit, value) && !__builtin_add_overflow(*value, fraction, value);
}

struct reel_error *reel_parse_duration(const char *text, uint64_t bare_unit, uint64_t *ns)
{
	static const struct unit units[] = {
		{ "ns", 1 },
		{ "us", REEL_US(1) },
		{ "\u00b5s", REEL_US(1) },
		{ "ms", REEL_MS(1) },
		{ "s", REEL_SECONDS(1) },
		{ "sec", REEL_SECONDS(1) },
		{ "m", REEL_SECONDS(60) },
		{ "min", REEL_SECONDS(60) },
		{ "h", REEL_SECONDS(3600) },
		{ "d", REEL_SECONDS(86400) },
	};
	const char *suffix = skip_decimal(text);
	uint64_t unit = strcmp(text, "0") == 0 ? 1 : suffix && !*suffix ? bare_unit : 0;
	for (size_t i = 0; suffix && i < REEL_COUNT(units); i++)
		if (strcmp(suffix, units[i].name) == 0)
			unit = units[i].size;
	if (!unit)
		return reel_error_new(REEL_ERR_USAGE,
				      "'%s' is not a duration; give a number and a unit, such as 250us, 1.5s or 2m",
				      text);
	if (!scale_decimal(text, unit, ns))
		return reel_error_new(REEL_ERR_USAGE, "the duration %s is too long", text);
	return NULL;
}

struct reel_error *reel_parse_size(const char *text, uint64_t *bytes)
{
	static const char prefixes[] = "KMGT";
	const char *suffix = skip_decimal(text);
	const char *prefix = suffix && *suffix ? strchr(prefixes, toupper((unsigned char)*suffix)) : NULL;
	const char *rest = prefix ? suffix + 1 : suffix;
	if (!rest || (*rest && strcasecmp(rest, "B") != 0 && !(prefix && strcasecmp(rest, "iB") == 0)))
		return reel_error_new(REEL_ERR_USAGE, "'%s' is not a size; give one such as 300K, 64M or 1GiB", text);
	if (!scale_decimal(text, prefix ? UINT64_C(1) << 10 * (prefix - prefixes + 1) : 1, bytes))
		return reel_error_new(REEL_ERR_USAGE, "the size %s is too large", text);
	return NULL;
}

/* Three digits, in the largest of the ascending units that fits. */
static struct reel_label format_scaled(uint64_t value, const struct unit *units, size_t count)
{
	struct reel_label label;
	size_t i = count - 1;
	while (i && value < units[i].size)
		i--;
	double scaled = (double)value / (double)units[i].size;
	int decimals = !i || scaled >= 99.95 ? 0 : scaled >= 9.995 ? 1 : 2;
	snprintf(label.text, sizeof label.text, "%.*f %s", decimals, scaled, units[i].name);
	return label;
}

struct reel_label reel_format_duration(uint64_t ns)
{
	static const struct unit units[] = {
		{ "ns", 1 }, { "us", REEL_US(1) }, { "ms", REEL_MS(1) }, { "s", REEL_SECONDS(1) }
	};
	return format_scaled(ns, units, REEL_COUNT(units));
}

struct reel_label reel_format_size(uint64_t bytes)
{
	static const struct unit units[] = {
		{ "B", 1 }, { "KiB", 1 << 10 }, { "MiB", 1 << 20 }, { "GiB", 1 << 30 }, { "TiB", UINT64_C(1) << 40 }
	};
	return format_scaled(bytes, units, REEL_COUNT(units));
}

struct reel_label reel_format_count(uint64_t count)
{
	struct reel_label label = { 0 };
	char digits[24], *out = label.text;
	int length = snprintf(digits, sizeof digits, "%" PRIu64, count);
	for (int i = 0; i < length; i++) {
		if (i && (length - i) % 3 == 0)
			*out++ = ',';
		*out++ = digits[i];
	}
	return label;
}

struct reel_label reel_format_seconds(uint64_t ns)
{
	struct reel_label label;
	snprintf(label.text, sizeof label.text, "%" PRIu64 ".%09" PRIu64, ns / REEL_SECONDS(1), ns % REEL_SECONDS(1));
	return label;
}

struct reel_label reel_format_wall(uint64_t ns)
{
	struct reel_label label;
	time_t seconds = ns / REEL_SECONDS(1);
	struct tm parts = { 0 };
	gmtime_r(&seconds, &parts);
	size_t length = strftime(label.text, sizeof label.text, "%Y-%m-%dT%H:%M:%S", &parts);
	snprintf(label.text + length, sizeof label.text - length, ".%09" PRIu64 "Z", ns % REEL_SECONDS(1));
	return label;
}

uint64_t reel_clock_now(clockid_t clock)
{
	struct timespec now = { 0 };
	clock_gettime(clock, &now);
	return REEL_SECONDS(now.tv_sec) + now.tv_nsec;
}
