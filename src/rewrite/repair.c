#include "rewrite/repair.h"

#include <inttypes.h>

#include "format/features.h"
#include "format/sample.h"
#include "format/tracing_union.h"

#define UNKNOWN_SYSTEM "unknown"
#define LOST_MARK "print fmt: \"(format lost)\"\n"
#define FIELD(declaration, offset, size) "\tfield:" declaration ";\toffset:" #offset ";\tsize:" #size ";\tsigned:0;\n"

static const char COMMON_FIELDS[] = FIELD("unsigned short common_type", 0, 2) FIELD("unsigned char common_flags", 2, 1)
	FIELD("unsigned char common_preempt_count", 3, 1) FIELD("int common_pid", 4, 4);
static const char HEADER_PAGE[] = FIELD("u64 timestamp", 0, 8) FIELD("local_t commit", 8, 8)
	FIELD("int overwrite", 8, 1) FIELD("char data", 16, 4080);

static bool is_stand_in(const struct reel_tracepoint *format)
{
	return strstr(format->format, LOST_MARK);
}

static bool lacks_format(const struct reel_event *event)
{
	return event->attr.type == PERF_TYPE_TRACEPOINT && (!event->tracepoint || is_stand_in(event->tracepoint));
}

/** Where the colon of "system:name" is; NULL if the name does not tell which tracepoint it is. */
static const char *find_colon(const struct reel_event *event)
{
	bool is_made_up = event->name_is_guessed || !strncmp(event->name, UNKNOWN_SYSTEM, strlen(UNKNOWN_SYSTEM));
	return is_made_up ? NULL : strchr(event->name, ':');
}

/** Ids differ between kernels and can between boots, so a name counts for more. */
static bool is_format_of(const struct reel_event *event, const char *system, const char *name, uint64_t id)
{
	const char *colon = find_colon(event);
	if (!colon)
		return id == event->attr.config;
	size_t system_length = (size_t)(colon - event->name), name_length = strcspn(colon + 1, ":/");
	return strlen(system) == system_length && !memcmp(system, event->name, system_length) &&
	       strlen(name) == name_length && !memcmp(name, colon + 1, name_length);
}

bool reel_repair_wants_format(const struct reel_recording *recording, const char *system, const char *name, uint64_t id)
{
	REEL_EACH(part, &recording->parts)
		REEL_EACH(event, &part->input->meta->events)
			if (lacks_format(*event) && is_format_of(*event, system, name, id))
				return true;
	return false;
}

static const struct reel_tracepoint *find_format(const struct reel_tracing *donor, const struct reel_event *event)
{
	for (size_t i = 0; donor && i < donor->count; i++) {
		const struct reel_tracepoint *format = &donor->tracepoints[i];
		if (!is_stand_in(format) && is_format_of(event, format->system, format->name, format->id))
			return format;
	}
	return NULL;
}

static struct reel_error *put_stand_in(struct reel_tracing_union *all, const struct reel_tracing *base,
				       const struct reel_event *event)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_buffer_printf(&text, "name: tracepoint_%" PRIu64 "\nID: %" PRIu64 "\nformat:\n%s\n\n" LOST_MARK,
			   event->attr.config, event->attr.config, COMMON_FIELDS);
	REEL_TRY(reel_buffer_check(&text));
	struct reel_tracepoint format = { .id = event->attr.config, .system = UNKNOWN_SYSTEM, .name = "" };
	REEL_TRY_ALLOC(format.format = reel_arena_string(&all->texts, (const char *)text.data, text.size));
	return reel_tracing_union_put(all, base, &format, format.id);
}

static struct reel_error *keep_formats(struct reel_tracing_union *all, const struct reel_tracing *own)
{
	for (size_t i = 0; own && i < own->count; i++)
		if (!is_stand_in(&own->tracepoints[i]))
			REEL_TRY(reel_tracing_union_put(all, own, &own->tracepoints[i], own->tracepoints[i].id));
	return NULL;
}

static struct reel_error *restore_formats(struct reel_meta *meta, const char *path, const struct reel_tracing *donor,
					  const struct reel_observer *observer)
{
	enum { PAGE_SIZE_GUESS = 4096 };
	const struct reel_tracing blank = {
		.big_endian = meta->swap != REEL_HOST_BIG_ENDIAN,
		.long_size = sizeof(uint64_t),
		.page_size = PAGE_SIZE_GUESS,
		.header_page = { (const uint8_t *)HEADER_PAGE, strlen(HEADER_PAGE) },
	};
	REEL_LOCAL(reel_tracing_union) all = { 0 };
	size_t restored = 0, lost = 0;
	REEL_TRY(keep_formats(&all, meta->tracing));
	REEL_EACH(event, &meta->events) {
		uint64_t id = (*event)->attr.config;
		if (!lacks_format(*event) || reel_tracing_union_free_id(&all, id) != id)
			continue;
		const struct reel_tracepoint *format = find_format(donor, *event);
		if (format && donor->big_endian != blank.big_endian)
			return reel_error_new(REEL_ERR_UNSUPPORTED,
					      "the formats are from a machine of another byte order than %s", path);
		REEL_TRY(format ? reel_tracing_union_put(&all, donor, format, id) : put_stand_in(&all, &blank, *event));
		(*event)->name_is_guessed = !find_colon(*event);
		restored += format != NULL;
		lost += format == NULL;
	}
	if (restored)
		reel_note(observer, "restored the formats of %zu tracepoints", restored);
	if (lost)
		reel_note(
			observer,
			"%s lacks the formats of %zu tracepoints, whose samples are kept but whose fields cannot be read; "
			"'perfreel repair' takes them from a recording of the same kernel with --formats FILE, or with --kernel-formats",
			path, lost);
	return restored + lost ? reel_tracing_union_store(&all, meta) : NULL;
}

struct reel_error *reel_repair_stand_in(struct reel_meta *meta, const char *path, const struct reel_observer *observer)
{
	REEL_EACH(event, &meta->events)
		if ((*event)->attr.type == PERF_TYPE_TRACEPOINT && !(*event)->tracepoint)
			return restore_formats(meta, path, NULL, observer);
	return NULL;
}

/** Copies what describes the machine, without the clock reference and build ids, which hold for one recording alone. */
static struct reel_error *restore_machine(struct reel_meta *meta, const struct reel_meta *donor)
{
	static const unsigned FEATURES[] = {
		REEL_FEATURE_HOSTNAME, REEL_FEATURE_OSRELEASE, REEL_FEATURE_ARCH,      REEL_FEATURE_NRCPUS,
		REEL_FEATURE_CPUDESC,  REEL_FEATURE_CPUID,     REEL_FEATURE_TOTAL_MEM, REEL_FEATURE_PMU_MAPPINGS,
	};
	for (size_t i = 0; i < REEL_COUNT(FEATURES) && meta->swap == donor->swap; i++)
		if (!meta->features[FEATURES[i]].data && donor->features[FEATURES[i]].data)
			REEL_TRY(reel_meta_set_feature(meta, FEATURES[i], donor->features[FEATURES[i]]));
	for (size_t i = 0; i < meta->events.count && i < donor->events.count; i++) {
		struct reel_event *event = meta->events.items[i];
		const struct reel_event *model = donor->events.items[i];
		if (event->name_is_guessed && !model->name_is_guessed && event->attr.type == model->attr.type &&
		    event->attr.config == model->attr.config && event->attr.config1 == model->attr.config1 &&
		    event->attr.flags == model->attr.flags)
			REEL_TRY(reel_event_rename(event, model->name));
	}
	return NULL;
}

struct reel_error *reel_repair_describe(struct reel_recording *recording, const struct reel_donors *donors)
{
	REEL_EACH(part, &recording->parts) {
		if (donors->machine)
			REEL_TRY(restore_machine(part->input->meta, donors->machine));
		REEL_TRY(restore_formats(part->input->meta, part->input->path,
					 donors->formats ? donors->formats->tracing : NULL, recording->observer));
	}
	return reel_recording_list_events(recording);
}

/** The sizes that a format allows for a payload, and how the samples have compared. */
struct payload_check {
	uint64_t least, most;
	uint64_t fitting, other;
};

static struct payload_check expect(const struct reel_tracepoint *format)
{
	struct payload_check check = { 0 };
	bool varies = is_stand_in(format);
	for (const struct reel_field *field = format->fields; field < format->fields + format->field_count; field++) {
		check.least = REEL_MAX(check.least, (uint64_t)field->offset + field->size);
		varies |= field->kind == REEL_FIELD_DATA_LOC || field->kind == REEL_FIELD_REL_LOC || !field->size;
	}
	check.most = varies ? UINT64_MAX : reel_align8(check.least) + sizeof(uint32_t);
	return check;
}

static struct reel_error *measure_payloads(void *context, struct reel_batch *batch)
{
	struct payload_check *checks = context;
	REEL_EACH(record, &batch->records) {
		if (!record->event->tracepoint || !(record->event->attr.sample_type & PERF_SAMPLE_RAW))
			continue;
		struct payload_check *check = &checks[record->event->kind];
		if (!check->most)
			*check = expect(record->event->tracepoint);
		size_t size = reel_sample_raw(record).size;
		++*(size >= check->least && size <= check->most ? &check->fitting : &check->other);
	}
	return NULL;
}

struct reel_error *reel_repair_check_formats(struct reel_recording *recording)
{
	REEL_AUTO_FREE struct payload_check *checks = calloc(recording->kinds.count, sizeof *checks);
	REEL_TRY_ALLOC(checks);
	struct reel_pass pass = { .samples_only = true, .phase = "checking formats" };
	reel_pass_add(&pass, (struct reel_stage){ measure_payloads, checks, true });
	REEL_TRY(reel_recording_run(recording, &pass));
	for (size_t kind = 0; kind < recording->kinds.count; kind++)
		if (checks[kind].other > checks[kind].fitting) // A few may be damaged.
			return reel_error_new(
				REEL_ERR_UNSUPPORTED,
				"the format of %s does not fit the samples, so it is from another kernel or boot; "
				"name a recording from the right one with --formats, or repair without formats",
				recording->kinds.items[kind]->name);
	return NULL;
}
