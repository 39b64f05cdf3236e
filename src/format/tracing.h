/* Tracepoint formats (the TRACING_DATA feature), and payload fields read by checked offsets. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"

enum reel_field_kind {
	REEL_FIELD_NUMBER,   // 1, 2, 4 or 8 bytes.
	REEL_FIELD_ARRAY,    // `size` bytes in place; with size 0, the rest of the payload.
	REEL_FIELD_DATA_LOC, // Elsewhere in the payload, counted from its start.
	REEL_FIELD_REL_LOC,  // Elsewhere in the payload, counted from the end of the field.
};

struct reel_field {
	const char *name, *type; // Owned by the tracing data.
	enum reel_field_kind kind;
	uint32_t offset, size;
	uint32_t element_size; // Of an array.
	bool is_signed, is_text, swap;
};

struct reel_tracepoint {
	uint64_t id;			 // An attr's config.
	const char *system, *name;	 // These, and the rest, are owned by the tracing data.
	const char *format;		 // The whole text of its format file.
	const struct reel_field *fields; // The common_ ones first.
	size_t field_count;
};

struct reel_tracing {
	bool big_endian;
	uint8_t long_size;
	uint32_t page_size;
	struct reel_bytes header_page, header_event, kallsyms, printk_formats, saved_cmdlines; // Owned.
	const struct reel_tracepoint *tracepoints;					       // Owned.
	size_t count;
	struct reel_tracing *earlier; // Owned, or NULL. The formats that these extend, to which pointers may remain.
};

/** Keeps no pointer into `blob`. */
struct reel_error *reel_tracing_parse(struct reel_bytes blob, struct reel_tracing **out);
/** Appends a blob. Of each tracepoint only system and format are read, so the caller can put `tracing` together. */
void reel_tracing_encode(const struct reel_tracing *tracing, struct reel_buffer *out);
void reel_tracing_free(struct reel_tracing *tracing);
REEL_DEFINE_AUTO(reel_tracing)

/**
 * Parses one format file: fills in all but the system, allocating from `arena`. `tracing` gives the byte order and the
 * size of a long. Lines that make no sense are passed over; a text with no name or id leaves `name` NULL.
 */
struct reel_error *reel_tracepoint_parse(struct reel_bytes text, const struct reel_tracing *tracing,
					 struct reel_arena *arena, struct reel_tracepoint *tracepoint);

/** Both give NULL if there is none. */
const struct reel_tracepoint *reel_tracing_find(const struct reel_tracing *tracing, uint64_t id);
const struct reel_field *reel_tracepoint_field(const struct reel_tracepoint *tracepoint, const char *name);

/** Sign-extended if the field is signed. False if it is no number, or lies outside the payload. */
static inline bool reel_field_number(const struct reel_field *field, struct reel_bytes raw, uint64_t *value)
{
	if (field->kind != REEL_FIELD_NUMBER || (uint64_t)field->offset + field->size > raw.size)
		return false;
	const uint8_t *at = raw.data + field->offset;
	uint64_t bits = field->size == 4 ? reel_load32(at, field->swap) :
			field->size == 8 ? reel_load64(at, field->swap) :
			field->size == 2 ? reel_load16(at, field->swap) :
					   *at;
	uint64_t sign = field->is_signed ? UINT64_C(1) << (field->size * 8 - 1) : 0;
	*value = (bits ^ sign) - sign;
	return true;
}

/** A field's bytes; for text, those before the first NUL. False if they lie outside the payload. */
bool reel_field_bytes(const struct reel_field *field, struct reel_bytes raw, struct reel_bytes *bytes);
