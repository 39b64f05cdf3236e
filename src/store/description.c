#include "store/description.h"

#include "format/completion.h"
#include "format/feature_shapes.h"
#include "format/record.h"
#include "format/tracing.h"

enum {
	MAX_ATTR_SIZE = 128, // perf 6.1 refuses a file with longer ones.
	SECTION_SIZE = 16,
	MAX_PIPE_BODY = (REEL_MAX_RECORD_SIZE & ~7) - REEL_RECORD_HEADER_SIZE,
	LAST_PIPE_FEATURE = 31, // perf report 6.1 aborts on a higher one.
	EVENT_UPDATE_NAME = 2,
};

/** Call chains are written whole, and a flag that perf does not know would make it discard the event names. */
static struct reel_attr portable_attr(const struct reel_event *event)
{
	struct reel_attr attr = event->attr;
	attr.flags &= (UINT64_C(1) << REEL_ATTR_DEFER_CALLCHAIN) - 1;
	attr.config3 = attr.config4 = 0;
	attr.has_unknown_tail = false;
	return attr;
}

static void put_attr(const struct reel_description *description, const struct reel_event *event,
		     struct reel_buffer *out)
{
	struct reel_attr attr = portable_attr(event);
	reel_attr_encode(&attr, description->attr_size, out);
}

static size_t id_count(const struct reel_description *description, const struct reel_event *event)
{
	return description->one_id ? REEL_MIN(event->ids.count, 1) : event->ids.count;
}

static void put_ids(const struct reel_description *description, const struct reel_event *event, struct reel_buffer *out)
{
	for (size_t i = 0; i < id_count(description, event); i++)
		reel_buffer_u64(out, event->ids.items[i]);
}

static void put_section(struct reel_extent section, struct reel_buffer *out)
{
	reel_buffer_u64(out, section.offset);
	reel_buffer_u64(out, section.size);
}

static void replace_feature(struct reel_description *description, unsigned feature, struct reel_bytes body)
{
	struct reel_bytes *old = &description->features[feature];
	description->features_size -= old->data ? SECTION_SIZE + old->size : 0;
	description->features_size += body.data ? SECTION_SIZE + body.size : 0;
	*old = body;
}

static struct reel_error *use_body(struct reel_description *description, unsigned feature)
{
	struct reel_buffer *body = &description->bodies[feature];
	REEL_TRY_ALLOC(reel_buffer_room(body, 1) && !body->failed); // An empty body needs an address too.
	replace_feature(description, feature, reel_buffer_bytes(body));
	return NULL;
}

struct reel_error *reel_description_set(struct reel_description *description, unsigned feature, struct reel_bytes body)
{
	replace_feature(description, feature, (struct reel_bytes){ 0 });
	description->bodies[feature].size = 0;
	return body.data ? reel_description_append(description, feature, body) : NULL;
}

struct reel_error *reel_description_append(struct reel_description *description, unsigned feature,
					   struct reel_bytes more)
{
	struct reel_buffer *body = &description->bodies[feature];
	struct reel_bytes old = description->features[feature];
	if (old.data != body->data)
		reel_buffer_add(body, old.data, old.size);
	reel_buffer_add(body, more.data, more.size);
	return use_body(description, feature);
}

static struct reel_error *describe_events(struct reel_description *description)
{
	struct reel_buffer *body = &description->bodies[REEL_FEATURE_EVENT_DESC];
	reel_buffer_u32(body, (uint32_t)description->meta->events.count);
	reel_buffer_u32(body, description->attr_size);
	REEL_EACH(event, &description->meta->events) {
		put_attr(description, *event, body);
		reel_buffer_u32(body, (uint32_t)id_count(description, *event));
		reel_feature_put_string(body, (*event)->name);
		put_ids(description, *event, body);
	}
	return use_body(description, REEL_FEATURE_EVENT_DESC);
}

static bool describes_storage(unsigned feature)
{
	return feature == REEL_FEATURE_AUXTRACE || feature == REEL_FEATURE_SAMPLE_TIME ||
	       feature == REEL_FEATURE_DIR_FORMAT || feature == REEL_FEATURE_COMPRESSED ||
	       feature == REEL_FEATURE_TIME_INDEX || feature == REEL_FEATURE_COMPLETION;
}

struct reel_error *reel_description_init(struct reel_description *description, const struct reel_meta *meta,
					 bool one_id, const struct reel_observer *observer)
{
	*description = (struct reel_description){ .meta = meta, .one_id = one_id, .attr_size = REEL_ATTR_MIN_SIZE };
	REEL_EACH(event, &meta->events) {
		struct reel_attr attr = portable_attr(*event);
		uint32_t size = REEL_MIN(reel_attr_shortest_size(&attr), MAX_ATTR_SIZE);
		description->attr_size = REEL_MAX(description->attr_size, size);
		if ((*event)->attr.config3 || (*event)->attr.config4 || (*event)->attr.has_unknown_tail)
			reel_note(observer,
				  "left out the settings of %s from config3 on, which make perf 6.1 refuse a file",
				  (*event)->name);
	}
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++) {
		description->bodies[feature].swap = meta->swap;
		bool is_sound = reel_feature_is_sound(meta, feature);
		if (is_sound && !describes_storage(feature))
			replace_feature(description, feature, meta->features[feature]);
		if (!is_sound && meta->features[feature].size)
			reel_note(observer, "left out the feature section %s, which is malformed",
				  reel_feature_name(feature));
	}
	if (!description->features[REEL_FEATURE_HOSTNAME].data) { // perf finds the bitmap's word size by this bit.
		reel_feature_put_string(&description->bodies[REEL_FEATURE_HOSTNAME], "");
		REEL_TRY(use_body(description, REEL_FEATURE_HOSTNAME));
	}
	return describe_events(description);
}

void reel_description_release(struct reel_description *description)
{
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++)
		reel_buffer_release(&description->bodies[feature]);
}

struct reel_extent reel_description_put_attrs(const struct reel_description *description, uint64_t offset,
					      struct reel_buffer *out)
{
	struct reel_extent ids = { offset + out->size, 0 };
	REEL_EACH(event, &description->meta->events)
		put_ids(description, *event, out);
	uint64_t table = offset + out->size;
	REEL_EACH(event, &description->meta->events) {
		ids = (struct reel_extent){ ids.offset + ids.size, id_count(description, *event) * sizeof(uint64_t) };
		put_attr(description, *event, out);
		put_section(ids, out);
	}
	return (struct reel_extent){ table, offset + out->size - table };
}

void reel_description_put_features(const struct reel_description *description, uint64_t offset, struct reel_buffer *out)
{
	struct reel_extent body = { offset + out->size, 0 };
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++)
		body.offset += description->features[feature].data ? SECTION_SIZE : 0;
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++) {
		if (!description->features[feature].data)
			continue;
		body = (struct reel_extent){ body.offset + body.size, description->features[feature].size };
		put_section(body, out);
	}
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++)
		reel_buffer_add(out, description->features[feature].data, description->features[feature].size);
}

void reel_description_put_header(const struct reel_description *description, struct reel_extent attrs,
				 struct reel_extent data, struct reel_buffer *out)
{
	reel_buffer_u64(out, REEL_MAGIC);
	reel_buffer_u64(out, REEL_FILE_HEADER_SIZE);
	reel_buffer_u64(out, description->attr_size + SECTION_SIZE);
	put_section(attrs, out);
	put_section(data, out);
	put_section((struct reel_extent){ 0 }, out);
	for (unsigned first = 0; first < REEL_FEATURE_END; first += 64) {
		uint64_t word = 0;
		for (unsigned bit = 0; bit < 64; bit++)
			word |= (uint64_t)(description->features[first + bit].data != NULL) << bit;
		reel_buffer_u64(out, word);
	}
}

bool reel_meta_fits_pipe(const struct reel_meta *meta)
{
	REEL_EACH(event, &meta->events)
		if ((*event)->ids.count > (MAX_PIPE_BODY - MAX_ATTR_SIZE) / sizeof(uint64_t))
			return false;
	return true;
}

/** perf has no way to take these from a FEATURE record. */
static bool is_for_files_only(unsigned feature)
{
	return feature == REEL_FEATURE_TRACING_DATA || feature == REEL_FEATURE_BUILD_ID ||
	       feature == REEL_FEATURE_BRANCH_STACK || feature == REEL_FEATURE_AUXTRACE ||
	       feature == REEL_FEATURE_STAT || feature == REEL_FEATURE_CACHE || feature == REEL_FEATURE_DIR_FORMAT ||
	       feature == REEL_FEATURE_HYBRID_TOPOLOGY;
}

/** Ours, which perf would refuse in a FEATURE record. */
static bool is_carried(unsigned feature)
{
	return feature == REEL_FEATURE_COVERAGE || feature == REEL_FEATURE_COMPLETION ||
	       feature == REEL_FEATURE_SURROUNDINGS;
}

static bool put_feature_record(unsigned feature, struct reel_bytes body, struct reel_buffer *out)
{
	if (feature > LAST_PIPE_FEATURE || body.size > MAX_PIPE_BODY - sizeof(uint64_t))
		return false;
	size_t begin = reel_record_begin(out, REEL_RECORD_HEADER_FEATURE, 0);
	reel_buffer_u64(out, feature);
	reel_buffer_add(out, body.data, body.size);
	return reel_record_end(out, begin, NULL, NULL);
}

static void put_name_records(const struct reel_meta *meta, struct reel_buffer *out)
{
	REEL_EACH(event, &meta->events) {
		if (!(*event)->ids.count)
			continue;
		size_t begin = reel_record_begin(out, REEL_RECORD_EVENT_UPDATE, 0);
		reel_buffer_u64(out, EVENT_UPDATE_NAME);
		reel_buffer_u64(out, (*event)->ids.items[0]);
		reel_buffer_add(out, (*event)->name, strlen((*event)->name) + 1);
		reel_record_end(out, begin, NULL, NULL);
	}
}

static void put_feature_records(const struct reel_description *description, const struct reel_observer *observer,
				struct reel_buffer *out)
{
	REEL_LOCAL(reel_buffer) left_out = { 0 };
	for (unsigned feature = 1; feature < REEL_FEATURE_END; feature++) {
		struct reel_bytes body = description->features[feature];
		if (!body.size || is_for_files_only(feature) || is_carried(feature) ||
		    put_feature_record(feature, body, out))
			continue;
		if (feature == REEL_FEATURE_EVENT_DESC)
			put_name_records(description->meta, out);
		else if (feature != REEL_FEATURE_BOOT_ID)
			reel_buffer_printf(&left_out, "%s%u", left_out.size ? ", " : "", feature);
	}
	if (left_out.size)
		reel_note(observer, "a pipe cannot carry these feature sections: %s; write a file to keep them",
			  reel_buffer_string(&left_out));
}

/** perf reads as many bytes as it can parse, so the blob is encoded anew, with nothing after it. */
static void put_tracing_record(const struct reel_tracing *tracing, bool aligned, struct reel_buffer *out)
{
	REEL_LOCAL(reel_buffer) blob = { .swap = out->swap };
	reel_tracing_encode(tracing, &blob);
	reel_buffer_fill(&blob, 0, reel_align8(blob.size) - blob.size);
	out->failed |= blob.failed;

	// hotspot takes only the older form of this record, which has no padding.
	size_t padding = aligned ? sizeof(uint32_t) : 0;
	reel_buffer_u32(out, REEL_RECORD_HEADER_TRACING_DATA);
	reel_buffer_u16(out, 0);
	reel_buffer_u16(out, (uint16_t)(REEL_RECORD_HEADER_SIZE + sizeof(uint32_t) + padding));
	reel_buffer_u32(out, (uint32_t)blob.size);
	reel_buffer_fill(out, 0, padding);
	reel_buffer_add(out, blob.data, blob.size);
}

void reel_description_put_pipe(const struct reel_description *description, bool aligned,
			       const struct reel_observer *observer, struct reel_buffer *out)
{
	const struct reel_meta *meta = description->meta;
	reel_buffer_u64(out, REEL_MAGIC);
	reel_buffer_u64(out, REEL_PIPE_HEADER_SIZE);
	REEL_EACH(event, &meta->events) {
		size_t begin = reel_record_begin(out, REEL_RECORD_HEADER_ATTR, 0);
		put_attr(description, *event, out);
		put_ids(description, *event, out);
		reel_record_end(out, begin, NULL, NULL);
	}
	put_feature_records(description, observer, out);
	if (meta->tracing)
		put_tracing_record(meta->tracing, aligned, out);
	for (unsigned feature = 0; feature < REEL_FEATURE_END; feature++)
		if (is_carried(feature))
			reel_carried_feature_encode(feature, description->features[feature], out);
	if (!description->features[REEL_FEATURE_BUILD_ID].data)
		return;
	struct reel_build_id_entry entry;
	for (size_t position = 0; reel_meta_next_build_id(meta, &position, &entry);)
		reel_build_id_entry_encode(&entry, REEL_RECORD_HEADER_BUILD_ID, out);
}
