/* All that describes a run of records: byte order, events and feature sections. */
#pragma once

#include "base/table.h"
#include "base/vec.h"
#include "format/attr.h"

/** Where an event's records hold their fixed fields. 0 means absent. */
struct reel_layout {
	uint8_t id, ip, tid, time, addr, stream_id, cpu, period; // In a sample, from the record's start.
	uint8_t fixed_size;					 // A sample's bytes up to its first variable field.
	uint8_t trailer_id, trailer_tid, trailer_time, trailer_stream_id, trailer_cpu; // Back from the trailer's end.
	uint8_t trailer_size;
	bool swap;
};

struct reel_event {
	struct reel_layout layout;
	uint32_t index; // In its meta.
	uint32_t kind;	// In its recording: events of one name in several inputs share it.
	uint32_t input; // Which of the recording's inputs it belongs to.
	struct reel_attr attr;
	char *name; // Owned; never NULL.
	bool name_is_guessed;
	REEL_VEC(uint64_t) ids;
	const struct reel_tracepoint *tracepoint; // Owned by the meta. NULL if it is none, or its format is missing.
	const struct reel_meta *meta;		  // Borrowed; the owner.
};

/** Once nothing changes it, any number of threads may read it. */
struct reel_meta {
	bool swap;				      // Records and features are in the other byte order.
	REEL_VEC(struct reel_event *) events;	      // Owned; they never move.
	struct reel_bytes features[REEL_FEATURE_END]; // Owned. data is NULL where the feature is absent.
	struct reel_tracing *tracing;		      // Owned; parsed from its feature, or NULL.
	bool forgives_ids;   // It was stored with one event, which therefore takes all unknown ids. Not cloned.
	uint64_t written_ns; // When its file was last written, since 1970; or 0. Not cloned.
	struct reel_stack_namer *namer; // Borrowed, for `@stack` in expressions; or NULL. Not cloned.
	struct reel_table by_id;
	uint64_t first_near_id;			// The kernel counts ids up, so most lie close together:
	REEL_VEC(struct reel_event *) near_ids; // a shortcut to by_id, from first_near_id on.
};

struct reel_meta *reel_meta_new(bool swap);
struct reel_error *reel_meta_clone(const struct reel_meta *meta, struct reel_meta **clone);
void reel_meta_free(struct reel_meta *meta);
REEL_DEFINE_AUTO(reel_meta)

/** Appends an event. A NULL name is derived from the attr and the tracepoint formats. `added` may be NULL. */
struct reel_error *reel_meta_add_event(struct reel_meta *meta, const struct reel_attr *attr, const char *name,
				       struct reel_event **added);
/** An id that another event has already stays with that one. */
struct reel_error *reel_meta_add_id(struct reel_meta *meta, struct reel_event *event, uint64_t id);
/** An id above all that are in use. */
uint64_t reel_meta_unused_id(const struct reel_meta *meta);
struct reel_error *reel_event_rename(struct reel_event *event, const char *name);
/** Replaces an event's attr, and with it its layout. */
void reel_event_set_attr(struct reel_event *event, const struct reel_attr *attr);
/** The first event of that name, or NULL. */
struct reel_event *reel_meta_find_event(const struct reel_meta *meta, const char *name);

/**
 * Stores a copy of a feature's body. TRACING_DATA is also parsed and tied to the events, and EVENT_DESC names them.
 * If that fails with REEL_ERR_CORRUPT, the feature is left out and the meta stays usable.
 */
struct reel_error *reel_meta_set_feature(struct reel_meta *meta, unsigned feature, struct reel_bytes body);
/** Appends to the body of a feature that is not parsed when it is stored. */
struct reel_error *reel_meta_extend_feature(struct reel_meta *meta, unsigned feature, struct reel_bytes more);
void reel_meta_drop_feature(struct reel_meta *meta, unsigned feature);

/** The length-prefixed string that features are made of. A malformed one gives "" and fails the cursor. */
const char *reel_feature_read_string(struct reel_cursor *cursor);

/** NULL for an id that no event has. */
REEL_INLINE struct reel_event *reel_meta_event_by_id(const struct reel_meta *meta, uint64_t id)
{
	uint64_t near = id - meta->first_near_id;
	return REEL_LIKELY(near < meta->near_ids.count) ? meta->near_ids.items[near] : reel_table_get(&meta->by_id, id);
}
