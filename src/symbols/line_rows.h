/* One unit's DWARF line table, without the sequences of code that the linker discarded. */
#pragma once

#include "base/cursor.h"
#include "base/vec.h"

struct reel_line_row {
	uint64_t start, end;
	uint32_t file, line;
};

/** A zeroed table is empty. */
struct reel_line_rows {
	struct reel_line_row *items; // Owned; a vector as in base/vec.h, sorted by start.
	size_t count, capacity;
};

/**
 * `program` starts at the unit's header in .debug_line. Sequences that start below `first_code` are left out, and so is
 * whatever is malformed. False when memory runs out.
 */
bool reel_line_rows_decode(struct reel_line_rows *rows, struct reel_cursor program, uint64_t first_code);
/** NULL if no row covers the address. */
const struct reel_line_row *reel_line_rows_find(const struct reel_line_rows *rows, uint64_t address);
