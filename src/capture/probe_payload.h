/*
 * From the payload that the kernel writes at one place of a probe to the one that is stored. The kernel's holds raw
 * words, and differs from place to place. The stored one is the same for all places, and is never longer.
 */
#pragma once

#include "capture/probe_operands.h"
#include "format/record.h"

/** Where the kernel's payload has a number. Offsets count from its first fetched value. */
struct reel_fetched {
	int16_t at; // -1 for a constant.
	uint8_t size;
	bool is_signed;
	uint64_t constant;
};

struct reel_fetched_field {
	struct reel_fetched value;  // For a string, the kernel's locator.
	struct reel_fetched length; // Of a string; its size is 0 if the string ends with a NUL.
	int16_t pointers_at; // The pointers that were followed. If one is 0, the value is left over from another hit.
	uint8_t pointer_count;
	int16_t start_at; // A plain copy of a string's first bytes, for the kernel gives up on long ones; or -1.
};

/** How to read the kernel's payload of one place. It does not change once the place is planted. */
struct reel_probe_layout {
	const struct reel_probe_fields *fields; // Borrowed.
	struct reel_fetched_field fetched[REEL_PROBE_MAX_FIELDS];
	uint16_t stored_id;
	bool has_frame, is_return;
	unsigned flags;				// Of the place.
	uint64_t address;			// Of the place, in the file's own headers.
	const struct reel_table *other_callers; // Borrowed; or NULL.
	size_t first_value, size; // Where the fetched values start in the kernel's payload, and their bytes.
};

/** Gives the fields that lack a type that of their source. */
struct reel_error *reel_probe_fields_settle(const struct reel_operand_scope *scope, struct reel_probe_fields *fields);
/** Fills in `layout`, which starts as a copy of what all places share, and appends the fetch arguments of the
 * definition. */
struct reel_error *reel_probe_layout_make(const struct reel_operand_scope *scope, struct reel_probe_layout *layout,
					  struct reel_buffer *definition);
/** Appends the format of the stored payload. */
void reel_probe_format(const struct reel_probe_layout *layout, const char *name, struct reel_buffer *format);
/** Rewrites a sample in place, and gives its new size; or 0 if it is to be left out. */
size_t reel_probe_rewrite(const struct reel_probe_layout *layout, const struct reel_record *sample, uint8_t *bytes);
