/*
 * One record in memory, and the fields that all records share. A record is never copied into a struct or swapped in
 * place: it points at its bytes and at its event, whose layout (format/meta.h) says where each field lies and in which
 * byte order. Framing checks a record's size once, so that the accessors need no checks. Nothing in this folder keeps
 * state or does I/O, so any number of threads may read one meta and its records.
 */
#pragma once

#include "format/meta.h"

/** A total order of records: by time, then by place in the input. */
struct reel_key {
	uint64_t time, position;
};

#define REEL_KEY_LAST ((struct reel_key){ UINT64_MAX, UINT64_MAX })

static inline bool reel_key_before(struct reel_key a, struct reel_key b)
{
	return a.time != b.time ? a.time < b.time : a.position < b.position;
}

/** Times from `start` up to, but not including, `end`. An end of UINT64_MAX leaves nothing out. */
struct reel_range {
	uint64_t start, end;
};

#define REEL_ALL_TIME ((struct reel_range){ 0, UINT64_MAX })
/** perf record --off-cpu stamps its totals from here up. These are not real times. */
#define REEL_FAKE_TIME UINT64_C(0xffffffff00000000)

/** A record whose size covers its event's fixed fields, so that the accessors below need no checks. */
struct reel_record {
	const uint8_t *data;		// Borrowed. From the header on, unaligned, in the meta's byte order.
	const struct reel_event *event; // Borrowed; never NULL. Event 0 for a record that names none.
	struct reel_key key;		// Its time is 0 for a record that applies from the start.
	uint32_t size;			// With the payload that follows AUXTRACE and TRACING_DATA.
	uint32_t type;
};

/** Who, when and where: a sample's own fields, or another record's trailer. Absent ones are REEL_NO_ID or 0. */
struct reel_origin {
	uint32_t pid, tid, cpu;
	uint64_t time, id, stream_id;
};

enum reel_frame_status {
	REEL_FRAME_OK,
	REEL_FRAME_SHORT,      // More bytes are needed: record->size in all, as far as is known.
	REEL_FRAME_BAD_HEADER, // No record starts here.
	REEL_FRAME_BAD_BODY,   // It has record->size bytes, but they do not hold what its type and event require.
	REEL_FRAME_UNKNOWN_ID, // It has record->size bytes, but belongs to no event.
};

/** Finds the type, size, event and own time of the record at `data`, and leaves its position 0. Needs an event. */
enum reel_frame_status reel_record_frame(const struct reel_meta *meta, const uint8_t *data, size_t available,
					 struct reel_record *record);

/** "SAMPLE" and so on; NULL for a type that we do not know. */
const char *reel_record_type_name(uint32_t type);
/** Where the trailer ends, from the record's start; 0 if it has none. Not for samples. */
size_t reel_record_trailer_end(const struct reel_record *record);
struct reel_origin reel_record_origin(const struct reel_record *record);
/** A cursor over what lies between the header and the trailer. */
struct reel_cursor reel_record_body(const struct reel_record *record);
/** Overwrites the time or the event id in `copy`, a copy of the record's bytes, if it has that field. */
void reel_record_patch_time(const struct reel_record *record, uint8_t *copy, uint64_t time);
void reel_record_patch_id(const struct reel_record *record, uint8_t *copy, uint64_t id);

REEL_INLINE uint16_t reel_record_misc(const struct reel_record *record)
{
	return reel_load16(record->data + 4, record->event->layout.swap);
}

/** COMM, FORK, EXIT, MMAP, MMAP2 and KSYMBOL: the records that change names or maps. */
static inline bool reel_record_changes_tasks(uint32_t type)
{
	const uint32_t types = 1U << REEL_RECORD_MMAP | 1U << REEL_RECORD_COMM | 1U << REEL_RECORD_EXIT |
			       1U << REEL_RECORD_FORK | 1U << REEL_RECORD_MMAP2 | 1U << REEL_RECORD_KSYMBOL;
	return type < 32 && types >> type & 1;
}

/* To build a record: begin, append the body to `out`, then end. out->swap must be the event's byte order. */

/** Gives the record's offset in `out`. */
size_t reel_record_begin(struct reel_buffer *out, uint32_t type, uint16_t misc);
/**
 * Pads to 8, adds the trailer that `event` calls for unless that is NULL, and fills in the size.
 * An origin with id 0 gets the event's first id. A record that is too large is taken back, and gives false.
 */
bool reel_record_end(struct reel_buffer *out, size_t begin, const struct reel_event *event,
		     const struct reel_origin *origin);
