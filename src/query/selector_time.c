/* --time: from the ways in which people name a moment to a range of key times. */
#include "base/scanner.h"
#include "base/units.h"
#include "format/features.h"
#include "query/fired.h"
#include "query/selector.h"

#define SECOND ((int64_t)REEL_SECONDS(1))
#define WHOLE REEL_SECONDS(100) // Percentages are read like seconds, to nine decimals.
#define LAST_YEAR 2200		// Nanoseconds since 1970 fit 63 bits a little longer.

/** The recording's extent is found on first use, as that can take a pass over it. */
struct timeline {
	struct reel_recording *recording; // Borrowed.
	bool is_measured;
	uint64_t first, last;
};

static struct reel_error *measure(struct timeline *timeline)
{
	if (!timeline->is_measured)
		REEL_TRY(reel_recording_bounds(timeline->recording, &timeline->first, &timeline->last));
	timeline->is_measured = true;
	return NULL;
}

bool reel_part_wall_offset(const struct reel_part *part, int64_t *offset)
{
	const struct reel_meta *meta = part->input->meta;
	const struct reel_attr *attr = &meta->events.items[0]->attr;
	struct reel_clock_reference clock = { 0 };
	bool is_wall = reel_attr_has(attr, REEL_ATTR_USE_CLOCKID) && attr->clockid == CLOCK_REALTIME;
	if (!is_wall && !reel_meta_clock(meta, &clock))
		return false;
	*offset = (int64_t)(clock.wall_ns - clock.clock_ns - (uint64_t)part->shift);
	return true;
}

/* Percentages */

/** Reads "12.5%" and moves past it. */
static bool read_share(const char **text, uint64_t *share)
{
	char number[24] = "";
	size_t length = strspn(*text, REEL_DIGITS ".");
	if (!length || length >= sizeof number || (*text)[length] != '%')
		return false;
	memcpy(number, *text, length);
	*text += length + 1;
	REEL_AUTO(reel_error) error = reel_parse_duration(number, REEL_SECONDS(1), share);
	return !error && *share <= WHOLE;
}

static struct reel_error *time_at_share(struct timeline *timeline, uint64_t share, uint64_t *time)
{
	REEL_TRY(measure(timeline));
	uint64_t length = timeline->last - timeline->first;
	// A range leaves out its end, and 100% should leave out nothing.
	*time = timeline->first + (share >= WHOLE ? length + 1 : (uint64_t)((long double)length * share / WHOLE));
	return NULL;
}

/** perf's own forms: "10%-30%", and "10%/2" for the second tenth. */
static struct reel_error *parse_share_range(struct timeline *timeline, const char *text, struct reel_range *range)
{
	uint64_t from = 0, to = 0, number = 0;
	bool is_valid = read_share(&text, &from);
	if (is_valid && *text == '/') {
		REEL_TRY(reel_parse_number(text + 1, UINT16_MAX, &number));
		to = from * number;
		from = to - from;
		is_valid = number && from < WHOLE;
	} else {
		is_valid = is_valid && *text++ == '-' && read_share(&text, &to) && !*text;
	}
	if (!is_valid)
		return reel_error_new(REEL_ERR_USAGE, "expected shares of at most 100%%, as in 10%%-30%% or 10%%/2");
	REEL_TRY(time_at_share(timeline, from, &range->start));
	return time_at_share(timeline, to, &range->end);
}

/* The wall clock */

struct wall_time {
	struct tm fields;
	int64_t fraction; // In ns.
	bool has_date, has_zone;
	int zone; // Seconds east of UTC.
};

static bool read_date(struct reel_scanner *in, struct tm *date)
{
	if (!reel_scanner_take_digits(in, 0, 4, LAST_YEAR, &date->tm_year) || date->tm_year < 1970 ||
	    !reel_scanner_take_digits(in, '-', 2, 12, &date->tm_mon) ||
	    !reel_scanner_take_digits(in, '-', 2, 31, &date->tm_mday))
		return false;
	date->tm_year -= 1900;
	date->tm_mon -= 1;
	struct tm normal = *date;
	(void)timegm(&normal);
	return normal.tm_mon == date->tm_mon; // There is no 30 February.
}

static bool read_time_of_day(struct reel_scanner *in, struct wall_time *wall)
{
	size_t hour_digits = strspn(in->text + in->at, REEL_DIGITS) == 1 ? 1 : 2;
	if (!reel_scanner_take_digits(in, 0, hour_digits, 23, &wall->fields.tm_hour) ||
	    !reel_scanner_take_digits(in, ':', 2, 59, &wall->fields.tm_min))
		return false;
	if (reel_scanner_take_digits(in, ':', 2, 59, &wall->fields.tm_sec) && in->text[in->at] == '.')
		for (int64_t unit = SECOND / 10; strspn(in->text + ++in->at, REEL_DIGITS); unit /= 10)
			wall->fraction += (in->text[in->at] - '0') * unit;
	return true;
}

static bool read_zone(struct reel_scanner *in, struct wall_time *wall)
{
	char sign = *reel_scanner_rest(in);
	wall->has_zone = sign;
	if (!sign || reel_scanner_take(in, "Z") || reel_scanner_take(in, "UTC"))
		return !in->text[in->at];
	int hours = 0, minutes = 0;
	if ((sign != '+' && sign != '-') || !reel_scanner_take_digits(in, sign, 2, 23, &hours))
		return false;
	char next = in->text[in->at];
	if (next && !reel_scanner_take_digits(in, next == ':' ? ':' : 0, 2, 59, &minutes))
		return false;
	wall->zone = (sign == '-' ? -1 : 1) * (hours * 3600 + minutes * 60);
	return !in->text[in->at];
}

static bool read_wall(const char *text, struct wall_time *wall)
{
	struct reel_scanner in = { .text = text };
	wall->has_date = text[strspn(text, REEL_DIGITS)] == '-';
	if (wall->has_date) {
		if (!read_date(&in, &wall->fields))
			return false;
		if (!text[in.at])
			return true;
		if (!strchr("T ", text[in.at++]))
			return false;
	}
	return read_time_of_day(&in, wall) && read_zone(&in, wall);
}

static int64_t since_1970(const struct wall_time *wall)
{
	struct tm fields = wall->fields;
	fields.tm_isdst = -1;
	int64_t seconds = wall->has_zone ? timegm(&fields) - wall->zone : mktime(&fields);
	return seconds * SECOND + wall->fraction;
}

/** A time of day means the one closest to the middle of the recording, so that midnight is no obstacle. */
static int64_t on_nearest_day(struct wall_time wall, int64_t middle)
{
	time_t seconds = middle / SECOND;
	struct tm today;
	gmtime_r(&seconds, &today);
	wall.fields.tm_year = today.tm_year;
	wall.fields.tm_mon = today.tm_mon;
	int64_t best = 0;
	for (int days = -2; days <= 2; days++) {
		wall.fields.tm_mday = today.tm_mday + days;
		int64_t candidate = since_1970(&wall);
		if (days == -2 || llabs(candidate - middle) < llabs(best - middle))
			best = candidate;
	}
	return best;
}

static struct reel_error *parse_wall(struct timeline *timeline, const char *text, uint64_t *time)
{
	struct wall_time wall = { 0 };
	if (!read_wall(text, &wall))
		return reel_error_new(REEL_ERR_USAGE,
				      "'%s' is no wall-clock time such as 14:30:05.5 or 2026-01-31T14:30:05Z", text);
	int64_t offset = 0;
	bool has_clock = false;
	REEL_EACH(part, &timeline->recording->parts)
		has_clock = has_clock || reel_part_wall_offset(part, &offset);
	if (!has_clock)
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"this recording does not say what the wall clock showed (perf record needs -k mono "
			"for that); give seconds, +2s, -2s or a percentage");
	int64_t moment = 0;
	if (wall.has_date) {
		moment = since_1970(&wall);
	} else {
		REEL_TRY(measure(timeline));
		uint64_t middle = timeline->first + (timeline->last - timeline->first) / 2 + (uint64_t)offset;
		if (middle > (uint64_t)(LAST_YEAR - 1970) * 366 * 86400 * SECOND)
			return reel_error_new(REEL_ERR_CORRUPT, "this recording's wall clock is absurd; give seconds");
		moment = on_nearest_day(wall, (int64_t)middle);
	}
	*time = moment > offset ? (uint64_t)moment - (uint64_t)offset : 0;
	return NULL;
}

/* Ranges */

/** Leaves *time alone if the text is blank. */
static struct reel_error *parse_moment(struct timeline *timeline, char *text, uint64_t *time)
{
	text += strspn(text, " ");
	for (size_t length = strlen(text); length && text[length - 1] == ' ';)
		text[--length] = 0;
	uint64_t amount = 0;
	if (!*text)
		return NULL;
	if (*text == '+' || *text == '-') {
		REEL_TRY(reel_parse_duration(text + 1, REEL_SECONDS(1), &amount));
		REEL_TRY(measure(timeline));
		*time = *text == '+' ? reel_add_saturating(timeline->first, amount) :
				       reel_sub_saturating(timeline->last, amount);
		return NULL;
	}
	if (strchr(text, '%')) {
		const char *rest = text;
		if (!read_share(&rest, &amount) || *rest)
			return reel_error_new(REEL_ERR_USAGE, "'%s' is no percentage from 0%% to 100%%", text);
		return time_at_share(timeline, amount, time);
	}
	return strpbrk(text, ":-") ? parse_wall(timeline, text, time) :
				     reel_parse_duration(text, REEL_SECONDS(1), time);
}

static struct reel_error *parse_range(struct timeline *timeline, const char *text, struct reel_range *range)
{
	REEL_AUTO_FREE char *start = strdup(text);
	REEL_TRY_ALLOC(start);
	char *comma = strchr(start, ',');
	if (comma && strchr(comma + 1, ','))
		return reel_error_new(REEL_ERR_USAGE, "expected one range, START,END");
	*range = (struct reel_range){ 0, REEL_FAKE_TIME };
	if (comma) {
		*comma = 0;
		REEL_TRY(parse_moment(timeline, start, &range->start));
		REEL_TRY(parse_moment(timeline, comma + 1, &range->end));
	} else if (strstr(text, "%-") || strstr(text, "%/")) {
		REEL_TRY(parse_share_range(timeline, text, range));
	} else {
		REEL_TRY(parse_moment(timeline, start, &range->start));
	}
	if (range->end < range->start)
		return reel_error_new(REEL_ERR_USAGE, "it ends at %s, before it starts at %s%s",
				      reel_format_seconds(range->end).text, reel_format_seconds(range->start).text,
				      timeline->is_measured ? "; + counts from the first sample, and - from the last" :
							      "");
	if (!range->end) // To a pass, that would mean everything.
		*range = (struct reel_range){ 1, 1 };
	return NULL;
}

static bool has_times(const struct reel_recording *recording)
{
	REEL_EACH(part, &recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if ((*event)->attr.sample_type & PERF_SAMPLE_TIME)
				return true;
	return false;
}

struct reel_error *reel_selection_range(const struct reel_selection *selection, struct reel_recording *recording,
					struct reel_range *range)
{
	*range = REEL_ALL_TIME;
	if (!selection || !selection->time || !selection->time[strspn(selection->time, ", ")])
		return NULL;
	if (!has_times(recording))
		return reel_error_new(
			REEL_ERR_UNSUPPORTED,
			"--time: the samples of this recording have no times; perf record adds them with -T");
	struct timeline timeline = { .recording = recording };
	struct reel_error *error = strcmp(selection->time, "trigger") ? parse_range(&timeline, selection->time, range) :
									reel_fired_range(recording, range);
	return error ? reel_error_context(error, "--time %s", selection->time) : NULL;
}
