/*
 * The Firefox Profiler's processed format, version 47, which later profilers upgrade as they load it. A thread has
 * one kind of samples, so one event gives those. The others, and all spans, are markers with stacks.
 */
#include <inttypes.h>

#include "analysis/thread_groups.h"
#include "export/export.h"
#include "format/features.h"

enum { GECKO_VERSION = 27, PROCESSED_VERSION = 47 };
enum category { CATEGORY_OTHER, CATEGORY_USER, CATEGORY_KERNEL };
enum phase { PHASE_INSTANT, PHASE_INTERVAL };
enum { RESOURCE_UNKNOWN = 0 };

struct point {
	uint64_t start, end; // Equal, except for a span.
	uint64_t period;
	const struct reel_event *event;
	const char *detail; // In the profile's arena.
	uint32_t stack;
};

struct points {
	struct point *items; // Owned; a vector as in base/vec.h.
	size_t count, capacity;
};

struct track {
	struct points samples, markers;
};

struct profile {
	const struct reel_export *job;
	struct reel_stacks stacks;
	struct reel_thread_groups groups;
	REEL_VEC(struct track) tracks; // Numbered as the groups's threads.
	struct reel_arena details;
	uint64_t origin;
	struct reel_buffer out, text;
	struct reel_json json;
	/* The format has these for each thread, so they start afresh. */
	struct reel_stacks own_stacks;
	struct reel_intern strings, resources;
};

static void forget_thread(struct profile *profile)
{
	reel_stacks_release(&profile->own_stacks);
	reel_intern_release(&profile->strings);
	reel_intern_release(&profile->resources);
	profile->strings = profile->resources = (struct reel_intern){ 0 };
}

static void profile_release(struct profile *profile)
{
	forget_thread(profile);
	reel_stacks_release(&profile->stacks);
	reel_thread_groups_release(&profile->groups);
	REEL_EACH(track, &profile->tracks) {
		reel_vec_release(&track->samples);
		reel_vec_release(&track->markers);
	}
	reel_vec_release(&profile->tracks);
	reel_arena_release(&profile->details);
	reel_buffer_release(&profile->out);
	reel_buffer_release(&profile->text);
}

static struct reel_error *collect(void *context, struct reel_row_batch *batch)
{
	struct profile *profile = context;
	REEL_EACH(row, &batch->rows) {
		const struct reel_grouped_thread *thread =
			reel_thread_groups_find(&profile->groups, profile->job->query->recording, row);
		REEL_TRY_ALLOC(thread && reel_vec_resize(&profile->tracks, profile->groups.threads.count));
		struct track *track = &profile->tracks.items[thread->number];
		uint64_t time = reel_time_is_real(row->record->key.time) ? row->record->key.time : 0;
		struct point point = { row->span ? reel_row_from(row) : time,
				       row->span ? row->span->until : time,
				       row->period,
				       row->event,
				       "",
				       row->stack };
		if (point.start && (!profile->origin || point.start < profile->origin))
			profile->origin = point.start;
		bool is_sample = profile->job->event && row->event->kind == profile->job->event->kind;
		REEL_TRY_ALLOC(!is_sample || reel_vec_push(&track->samples, point));
		if (is_sample && !row->span)
			continue;
		batch->text.size = 0;
		reel_export_detail(&batch->text, row);
		REEL_TRY(reel_buffer_check(&batch->text));
		point.detail = reel_arena_string(&profile->details, reel_buffer_string(&batch->text), batch->text.size);
		REEL_TRY_ALLOC(!batch->text.failed && point.detail && reel_vec_push(&track->markers, point));
	}
	return NULL;
}

static void put_literal(struct profile *profile, const char *key, const char *literal)
{
	reel_json_key(&profile->json, key);
	reel_buffer_text(&profile->out, literal);
}

static void put_milliseconds(struct profile *profile, const char *key, uint64_t ns)
{
	enum { FRACTION_DIGITS = 6 };
	reel_json_key(&profile->json, key);
	reel_buffer_decimal(&profile->out, ns / REEL_MS(1), 0, ' ');
	reel_buffer_char(&profile->out, '.');
	reel_buffer_decimal(&profile->out, ns % REEL_MS(1), FRACTION_DIGITS, '0');
}

static void put_time(struct profile *profile, const char *key, uint64_t time)
{
	put_milliseconds(profile, key, reel_sub_saturating(time, profile->origin));
}

/** The format's stacks have no root. */
static void put_stack(struct profile *profile, const char *key, uint32_t stack)
{
	if (stack == REEL_STACK_ROOT)
		put_literal(profile, key, "null");
	else
		reel_json_u64(&profile->json, key, stack - 1);
}

static void put_interned(struct profile *profile, struct reel_intern *set, const char *text)
{
	uint32_t number = text ? reel_intern_add(set, text, strlen(text)) : 0;
	profile->out.failed |= number == REEL_INTERN_NONE;
	if (text)
		reel_json_u64(&profile->json, NULL, number);
	else
		put_literal(profile, NULL, "null");
}

/** Writes an array with what `put` puts for each `index` below `count`. */
#define COLUMN(profile, key, index, count, put)                                                                        \
	do {                                                                                                           \
		reel_json_open(&(profile)->json, key, '[');                                                            \
		for (size_t(index) = 0; (index) < (count); (index)++)                                                  \
			(put);                                                                                         \
		reel_json_close(&(profile)->json, ']');                                                                \
	} while (0)

static void put_constant(struct profile *profile, const char *key, size_t count, const char *literal)
{
	COLUMN(profile, key, i, count, put_literal(profile, NULL, literal));
}

static void open_table(struct profile *profile, const char *key, size_t length)
{
	reel_json_open(&profile->json, key, '{');
	reel_json_u64(&profile->json, "length", length);
}

static void put_samples(struct profile *profile, const struct points *samples)
{
	const struct reel_export *job = profile->job;
	bool is_timed = job->event && reel_event_is_timed(job->event) && !job->counts_samples;
	open_table(profile, "samples", samples->count);
	COLUMN(profile, "stack", i, samples->count, put_stack(profile, NULL, samples->items[i].stack));
	COLUMN(profile, "time", i, samples->count, put_time(profile, NULL, samples->items[i].start));
	reel_json_string(&profile->json, "weightType", is_timed ? "tracing-ms" : "samples");
	if (is_timed)
		COLUMN(profile, "weight", i, samples->count, put_milliseconds(profile, NULL, samples->items[i].period));
	else if (job->counts_samples)
		put_literal(profile, "weight", "null");
	else
		COLUMN(profile, "weight", i, samples->count,
		       reel_json_u64(&profile->json, NULL, samples->items[i].period));
	reel_json_close(&profile->json, '}');
}

static void put_marker_data(struct profile *profile, const struct point *marker)
{
	struct reel_json *json = &profile->json;
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "type", "perfreel");
	reel_json_string(json, "detail", marker->detail);
	reel_json_u64(json, "period", marker->period);
	if (marker->stack != REEL_STACK_ROOT) {
		reel_json_open(json, "cause", '{');
		put_time(profile, "time", marker->start);
		put_stack(profile, "stack", marker->stack);
		reel_json_close(json, '}');
	}
	reel_json_close(json, '}');
}

static void put_markers(struct profile *profile, const struct points *markers)
{
	const struct point *items = markers->items;
	size_t count = markers->count;
	open_table(profile, "markers", count);
	COLUMN(profile, "name", i, count, put_interned(profile, &profile->strings, items[i].event->name));
	COLUMN(profile, "startTime", i, count, put_time(profile, NULL, items[i].start));
	COLUMN(profile, "endTime", i, count, put_time(profile, NULL, items[i].end));
	COLUMN(profile, "phase", i, count,
	       reel_json_u64(&profile->json, NULL, items[i].end > items[i].start ? PHASE_INTERVAL : PHASE_INSTANT));
	put_constant(profile, "category", count, "0");
	COLUMN(profile, "data", i, count, put_marker_data(profile, &items[i]));
	reel_json_close(&profile->json, '}');
}

static void put_category(struct profile *profile, uint32_t place)
{
	bool is_kernel = reel_location_function(&profile->own_stacks, place)->is_kernel;
	reel_json_u64(&profile->json, NULL, is_kernel ? CATEGORY_KERNEL : CATEGORY_USER);
}

static void put_line(struct profile *profile, uint32_t line)
{
	if (line)
		reel_json_u64(&profile->json, NULL, line);
	else
		put_literal(profile, NULL, "null");
}

static void put_stacks_and_frames(struct profile *profile)
{
	struct reel_json *json = &profile->json;
	const struct reel_stacks *stacks = &profile->own_stacks;
	size_t count = stacks->nodes.count ? stacks->nodes.count - 1 : 0;
	open_table(profile, "stackTable", count);
	COLUMN(profile, "frame", i, count, reel_json_u64(json, NULL, stacks->nodes.items[i + 1].place));
	COLUMN(profile, "prefix", i, count, put_stack(profile, NULL, stacks->nodes.items[i + 1].parent));
	COLUMN(profile, "category", i, count, put_category(profile, stacks->nodes.items[i + 1].place));
	put_constant(profile, "subcategory", count, "0");
	reel_json_close(json, '}');

	count = stacks->places.count;
	open_table(profile, "frameTable", count);
	COLUMN(profile, "func", i, count, reel_json_u64(json, NULL, stacks->places.items[i].function));
	COLUMN(profile, "category", i, count, put_category(profile, i));
	COLUMN(profile, "line", i, count, put_line(profile, stacks->places.items[i].line));
	put_constant(profile, "address", count, "-1");
	static const char *const zeros[] = { "inlineDepth", "subcategory", "innerWindowID" };
	static const char *const nulls[] = { "nativeSymbol", "implementation", "column" };
	for (size_t i = 0; i < REEL_COUNT(zeros); i++) {
		put_constant(profile, zeros[i], count, "0");
		put_constant(profile, nulls[i], count, "null");
	}
	reel_json_close(json, '}');
}

static void put_function_name(struct profile *profile, const struct reel_function *function)
{
	profile->text.size = 0;
	reel_export_function(&profile->text, function);
	put_interned(profile, &profile->strings, reel_buffer_string(&profile->text));
}

static struct reel_error *put_functions(struct profile *profile)
{
	const struct reel_stacks *stacks = &profile->own_stacks;
	size_t count = stacks->functions.count;
	REEL_LOCAL_VEC(const char *) files = { 0 };
	REEL_TRY_ALLOC(reel_vec_resize(&files, count));
	REEL_EACH(place, &stacks->places)
		files.items[place->function] = place->file ? place->file : files.items[place->function];
	open_table(profile, "funcTable", count);
	COLUMN(profile, "name", i, count, put_function_name(profile, stacks->functions.items[i]));
	COLUMN(profile, "resource", i, count,
	       put_interned(profile, &profile->resources, stacks->functions.items[i]->dso->name));
	COLUMN(profile, "fileName", i, count, put_interned(profile, &profile->strings, files.items[i]));
	put_constant(profile, "isJS", count, "false");
	put_constant(profile, "relevantForJS", count, "false");
	put_constant(profile, "lineNumber", count, "null");
	put_constant(profile, "columnNumber", count, "null");
	reel_json_close(&profile->json, '}');

	count = profile->resources.strings.count;
	open_table(profile, "resourceTable", count);
	COLUMN(profile, "name", i, count,
	       put_interned(profile, &profile->strings, reel_intern_text(&profile->resources, i)));
	COLUMN(profile, "type", i, count, reel_json_u64(&profile->json, NULL, RESOURCE_UNKNOWN));
	put_constant(profile, "lib", count, "null");
	put_constant(profile, "host", count, "null");
	reel_json_close(&profile->json, '}');
	return NULL;
}

static int by_start(const void *left, const void *right)
{
	const struct point *a = left, *b = right;
	if (a->start != b->start)
		return REEL_COMPARE(a->start, b->start);
	return a->stack != b->stack ? REEL_COMPARE(a->stack, b->stack) : REEL_COMPARE(a->period, b->period);
}

static bool adopt_stacks(struct profile *profile, struct reel_stack_import *import, struct points *points)
{
	REEL_EACH(point, points) {
		point->stack = reel_stacks_import(&profile->own_stacks, &profile->stacks, import, point->stack);
		if (point->stack == REEL_STACK_NONE)
			return false;
	}
	return true;
}

static struct reel_error *put_thread(struct profile *profile, const struct reel_grouped_thread *thread,
				     struct track *track)
{
	struct reel_json *json = &profile->json;
	REEL_LOCAL(reel_stack_import) import = { 0 };
	reel_vec_sort(&track->samples, by_start);
	REEL_TRY_ALLOC(adopt_stacks(profile, &import, &track->samples) &&
		       adopt_stacks(profile, &import, &track->markers));
	reel_json_open(json, NULL, '{');
	reel_json_string(json, "name", *thread->comm ? thread->comm : "marks");
	reel_json_string(json, "processName", reel_thread_groups_process_name(&profile->groups, thread->task));
	reel_json_bool(json, "isMainThread", thread->pid == thread->tid);
	reel_json_i64(json, "tid", (int32_t)thread->tid);
	reel_buffer_printf(
		&profile->out,
		",\"pid\":\"%" PRId32 "\",\"processType\":\"default\",\"processStartupTime\":0,"
		"\"processShutdownTime\":null,\"registerTime\":0,\"unregisterTime\":null,\"pausedRanges\":[],"
		"\"nativeSymbols\":{\"length\":0,\"libIndex\":[],\"address\":[],\"name\":[],\"functionSize\":[]}",
		(int32_t)thread->pid);
	put_samples(profile, &track->samples);
	put_markers(profile, &track->markers);
	put_stacks_and_frames(profile);
	REEL_TRY(put_functions(profile));
	COLUMN(profile, "stringArray", i, profile->strings.strings.count,
	       reel_json_string(json, NULL, reel_intern_text(&profile->strings, i)));
	reel_json_close(json, '}');
	forget_thread(profile);
	return reel_export_drain(profile->job, &profile->out);
}

/** The time between samples, as far as the attr tells. */
static uint64_t sampling_interval(const struct reel_event *event)
{
	if (!event || !event->attr.sample_period)
		return REEL_MS(1);
	if (reel_attr_has(&event->attr, REEL_ATTR_FREQ))
		return REEL_SECONDS(1) / event->attr.sample_period + 1;
	return reel_event_class(event) == REEL_CLASS_CLOCK ? event->attr.sample_period : REEL_MS(1);
}

static void put_meta(struct profile *profile)
{
	struct reel_json *json = &profile->json;
	const struct reel_part *part = profile->job->query->recording->parts.items;
	const char *host = reel_export_host(profile->job, part);
	int64_t offset;
	reel_json_open(json, "meta", '{');
	reel_json_u64(json, "version", GECKO_VERSION);
	reel_json_u64(json, "preprocessedProfileVersion", PROCESSED_VERSION);
	reel_json_string(json, "product", *host ? host : "perfreel");
	reel_json_string(json, "importedFrom", "perfreel");
	put_milliseconds(profile, "interval", sampling_interval(profile->job->event));
	put_milliseconds(profile, "startTime", reel_part_wall_offset(part, &offset) ? profile->origin + offset : 0);
	reel_buffer_text(
		&profile->out,
		",\"processType\":0,\"stackwalk\":1,\"symbolicated\":true,\"symbolicationNotSupported\":true,"
		"\"usesOnlyOneStackType\":true,\"doesNotUseFrameImplementation\":true,\"sourceCodeIsNotOnSearchfox\":true,"
		"\"categories\":[{\"name\":\"Other\",\"color\":\"grey\",\"subcategories\":[\"Other\"]},"
		"{\"name\":\"User\",\"color\":\"yellow\",\"subcategories\":[\"Other\"]},"
		"{\"name\":\"Kernel\",\"color\":\"orange\",\"subcategories\":[\"Other\"]}],"
		"\"markerSchema\":[{\"name\":\"perfreel\",\"display\":[\"marker-chart\",\"marker-table\"],"
		"\"chartLabel\":\"{marker.data.detail}\",\"tableLabel\":\"{marker.data.detail}\",\"data\":["
		"{\"key\":\"detail\",\"label\":\"Detail\",\"format\":\"string\",\"searchable\":true},"
		"{\"key\":\"period\",\"label\":\"Period\",\"format\":\"integer\"}]}]");
	reel_json_close(json, '}');
}

struct reel_error *reel_export_firefox(const struct reel_export *job)
{
	REEL_LOCAL(profile) profile = { .job = job };
	profile.json.out = &profile.out;
	REEL_TRY(reel_rows_read(&(struct reel_row_reader){ .query = job->query,
							   .symbols = job->symbols,
							   .roles = REEL_ROW_SAMPLE | REEL_ROW_WAKER | REEL_ROW_FACT,
							   .phase = "collecting",
							   .stacks = &profile.stacks,
							   .take = collect,
							   .context = &profile }));
	reel_json_open(&profile.json, NULL, '{');
	put_meta(&profile);
	put_literal(&profile, "libs", "[]");
	reel_json_open(&profile.json, "threads", '[');
	for (size_t i = 0; i < profile.tracks.count; i++)
		REEL_TRY(put_thread(&profile, &profile.groups.threads.items[i], &profile.tracks.items[i]));
	reel_json_close(&profile.json, ']');
	reel_json_close(&profile.json, '}');
	reel_buffer_char(&profile.out, '\n');
	REEL_TRY(reel_buffer_check(&profile.text));
	return reel_export_flush(job, &profile.out);
}
