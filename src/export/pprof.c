/*
 * pprof's profile.proto, gzipped. Each event has two values: its samples and its period. Every sample has to list the
 * values of all events, so those past the first MOST_COLUMNS share one pair, and a label tells them apart.
 */
#include <ctype.h>

#include "analysis/tally.h"
#include "base/escape.h"
#include "export/export.h"
#include "export/proto.h"
#include "os/gzip.h"

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE = 2,
	PROFILE_MAPPING = 3,
	PROFILE_LOCATION = 4,
	PROFILE_FUNCTION = 5,
	PROFILE_STRING = 6,
	PROFILE_TIME = 9,
	PROFILE_DURATION = 10,
	PROFILE_PERIOD_TYPE = 11,
	PROFILE_PERIOD = 12,
	PROFILE_COMMENT = 13,
	PROFILE_DEFAULT_TYPE = 14,
};
enum { TYPE_NAME = 1, TYPE_UNIT = 2 };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES = 2, SAMPLE_LABEL = 3 };
enum { LABEL_KEY = 1, LABEL_TEXT = 2 };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7 };
enum { LOCATION_ID = 1, LOCATION_MAPPING = 2, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER = 2 };
enum { FUNCTION_ID = 1, FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

enum { MOST_COLUMNS = 64 };

struct column {
	const struct reel_event *event;
	uint64_t samples, period;
};

struct profile {
	const struct reel_export *job;
	struct reel_tally_table table;
	REEL_VEC(struct column) columns; // The events that have samples, by ascending kind.
	bool has_others;		 // Events without a column.
	struct reel_intern strings, mappings;
	struct reel_buffer out, text;
	struct reel_numbers path;
};

static void profile_release(struct profile *profile)
{
	reel_tally_table_release(&profile->table);
	reel_vec_release(&profile->columns);
	reel_intern_release(&profile->strings);
	reel_intern_release(&profile->mappings);
	reel_buffer_release(&profile->out);
	reel_buffer_release(&profile->text);
	reel_vec_release(&profile->path);
}

static uint32_t intern(struct profile *profile, struct reel_intern *set, const char *text)
{
	uint32_t number = reel_intern_add(set, text, strlen(text));
	profile->out.failed |= number == REEL_INTERN_NONE;
	return number;
}

static void put_string(struct profile *profile, uint32_t field, const char *text)
{
	reel_proto_number(&profile->out, field, intern(profile, &profile->strings, text));
}

/** Puts what was built in profile->text, and empties that. */
static void put_built(struct profile *profile, uint32_t field)
{
	put_string(profile, field, reel_buffer_string(&profile->text));
	profile->text.size = 0;
}

/** Profile stores join a type's parts with colons, and know a lone CPU profile by the names that Go gives it. */
static void build_type_name(struct profile *profile, const struct reel_event *event, bool is_count)
{
	bool is_alone = profile->columns.count == 1;
	if (is_alone && (is_count || reel_event_class(event) == REEL_CLASS_CLOCK)) {
		reel_buffer_text(&profile->text, is_count ? "samples" : "cpu");
		return;
	}
	for (const char *at = event->name; *at; at++)
		reel_buffer_char(&profile->text, isalnum((unsigned char)*at) ? *at : '_');
	reel_buffer_text(&profile->text, is_count ? "_samples" : "");
}

static void put_type(struct profile *profile, uint32_t field, const struct reel_event *event, bool is_count)
{
	size_t start = reel_proto_open(&profile->out, field);
	build_type_name(profile, event, is_count);
	put_built(profile, TYPE_NAME);
	put_string(profile, TYPE_UNIT, !is_count && reel_event_is_timed(event) ? "nanoseconds" : "count");
	reel_proto_close(&profile->out, start);
}

static struct reel_error *put_types(struct profile *profile)
{
	REEL_EACH(sum, &profile->table.sums) {
		const struct reel_event *event =
			profile->job->query->recording->kinds.items[reel_time_sum_series(sum->key)];
		bool is_new = !profile->columns.count || reel_vec_last(&profile->columns)->event != event;
		if (is_new && profile->columns.count >= MOST_COLUMNS && event != profile->job->event) {
			profile->has_others = true;
			continue;
		}
		if (is_new)
			REEL_TRY_ALLOC(reel_vec_push(&profile->columns, (struct column){ .event = event }));
		reel_vec_last(&profile->columns)->samples += sum->entered;
		reel_vec_last(&profile->columns)->period += sum->weight;
	}
	// Readers refuse a profile without types.
	if (!profile->columns.count)
		REEL_TRY_ALLOC(reel_vec_push(
			&profile->columns, (struct column){ .event = profile->job->query->recording->kinds.items[0] }));
	const struct column *chief = profile->columns.items;
	REEL_EACH(column, &profile->columns) {
		put_type(profile, PROFILE_SAMPLE_TYPE, column->event, true);
		put_type(profile, PROFILE_SAMPLE_TYPE, column->event, false);
		if (column->event == profile->job->event)
			chief = column;
	}
	for (int i = 0; profile->has_others && i < 2; i++) {
		size_t start = reel_proto_open(&profile->out, PROFILE_SAMPLE_TYPE);
		put_string(profile, TYPE_NAME, i ? "other" : "other_samples");
		put_string(profile, TYPE_UNIT, "count");
		reel_proto_close(&profile->out, start);
	}
	put_type(profile, PROFILE_PERIOD_TYPE, chief->event, false);
	reel_proto_number(&profile->out, PROFILE_PERIOD, chief->samples ? chief->period / chief->samples : 1);
	build_type_name(profile, chief->event, profile->job->counts_samples);
	put_built(profile, PROFILE_DEFAULT_TYPE);
	return NULL;
}

/** Puts what was built in profile->text as the value. */
static void put_label(struct profile *profile, const char *key)
{
	size_t start = reel_proto_open(&profile->out, SAMPLE_LABEL);
	put_string(profile, LABEL_KEY, key);
	put_built(profile, LABEL_TEXT);
	reel_proto_close(&profile->out, start);
}

/** Zeros for NULL. */
static void put_values(struct reel_buffer *out, const struct reel_time_sum *sum)
{
	reel_varint_add(out, sum ? sum->entered : 0);
	reel_varint_add(out, sum ? REEL_MIN(sum->weight, (uint64_t)INT64_MAX) : 0);
}

static void put_sample(struct profile *profile, const struct reel_time_sum *sum)
{
	struct reel_buffer *out = &profile->out;
	size_t sample = reel_proto_open(out, PROFILE_SAMPLE);
	out->failed |= !reel_stacks_path(&profile->table.stacks, reel_time_sum_item(sum->key), &profile->path);
	size_t list = reel_proto_open(out, SAMPLE_LOCATIONS);
	REEL_EACH(place, &profile->path)
		reel_varint_add(out, *place + 1);
	reel_proto_close(out, list);
	list = reel_proto_open(out, SAMPLE_VALUES);
	const struct reel_event *event = profile->job->query->recording->kinds.items[reel_time_sum_series(sum->key)];
	bool has_column = false;
	REEL_EACH(column, &profile->columns) {
		has_column |= column->event == event;
		put_values(out, column->event == event ? sum : NULL);
	}
	if (profile->has_others)
		put_values(out, has_column ? NULL : sum);
	reel_proto_close(out, list);
	if (!has_column) {
		reel_escape_name(&profile->text, event->name);
		put_label(profile, "event");
	}
	uint32_t task = reel_time_sum_task(sum->key), pid = profile->table.groups.tasks.items[task].pid;
	reel_buffer_text(&profile->text, reel_thread_groups_task_name(&profile->table.groups, task));
	put_label(profile, "comm");
	if (pid != REEL_NO_ID) {
		reel_buffer_decimal(&profile->text, pid, 0, ' ');
		put_label(profile, "pid");
	}
	reel_proto_close(out, sample);
}

/** A place is both a location and a function, as a function has one source file here. */
static void put_place(struct profile *profile, uint32_t number)
{
	struct reel_buffer *out = &profile->out;
	const struct reel_code_location *place = &profile->table.stacks.places.items[number];
	const struct reel_function *function = reel_location_function(&profile->table.stacks, number);
	size_t start = reel_proto_open(out, PROFILE_LOCATION);
	reel_proto_number(out, LOCATION_ID, number + 1);
	reel_proto_number(out, LOCATION_MAPPING, intern(profile, &profile->mappings, function->dso->path) + 1);
	size_t line = reel_proto_open(out, LOCATION_LINE);
	reel_proto_number(out, LINE_FUNCTION, number + 1);
	reel_proto_number(out, LINE_NUMBER, place->line);
	reel_proto_close(out, line);
	reel_proto_close(out, start);

	start = reel_proto_open(out, PROFILE_FUNCTION);
	reel_proto_number(out, FUNCTION_ID, number + 1);
	reel_export_function(&profile->text, function);
	put_built(profile, FUNCTION_NAME);
	put_string(profile, FUNCTION_FILE, place->file ? place->file : "");
	reel_proto_close(out, start);
}

static void put_mapping(struct profile *profile, uint32_t number)
{
	size_t start = reel_proto_open(&profile->out, PROFILE_MAPPING);
	reel_proto_number(&profile->out, MAPPING_ID, number + 1);
	put_string(profile, MAPPING_FILE, reel_intern_text(&profile->mappings, number));
	reel_proto_number(&profile->out, MAPPING_HAS_FUNCTIONS, true);
	reel_proto_close(&profile->out, start);
}

static void put_origin(struct profile *profile)
{
	const struct reel_part *part = profile->job->query->recording->parts.items;
	struct reel_range range = profile->table.range;
	int64_t offset;
	if (range.end && reel_part_wall_offset(part, &offset))
		reel_proto_number(&profile->out, PROFILE_TIME, range.start + offset);
	reel_proto_number(&profile->out, PROFILE_DURATION, range.end - range.start);
	if (*reel_export_host(profile->job, part)) {
		reel_buffer_printf(&profile->text, "host: %s", reel_export_host(profile->job, part));
		put_built(profile, PROFILE_COMMENT);
	}
}

struct reel_error *reel_export_pprof(const struct reel_export *job)
{
	REEL_LOCAL(profile) profile = { .job = job };
	REEL_TRY(reel_tally_table_fill(&profile.table, job->query, job->symbols, NULL));
	intern(&profile, &profile.strings, ""); // The format wants it first.
	REEL_TRY(put_types(&profile));
	REEL_EACH(sum, &profile.table.sums)
		put_sample(&profile, sum);
	for (uint32_t place = 0; place < profile.table.stacks.places.count; place++)
		put_place(&profile, place);
	for (uint32_t mapping = 0; mapping < profile.mappings.strings.count; mapping++)
		put_mapping(&profile, mapping);
	put_origin(&profile);
	REEL_EACH(string, &profile.strings.strings)
		reel_proto_text(&profile.out, PROFILE_STRING, string->data, string->size);
	REEL_TRY(reel_buffer_check(&profile.text));
	REEL_TRY(reel_buffer_check(&profile.out));

	REEL_LOCAL(reel_buffer) packed = { 0 };
	struct reel_bytes whole = reel_buffer_bytes(&profile.out);
	REEL_TRY(reel_gzip(&whole, 1, job->query->recording->threads, &packed));
	return reel_export_flush(job, &packed);
}
