/* The header of a recording in file form, and the tables that it points to. */
#pragma once

#include "store/input.h"

struct reel_section {
	uint64_t offset, size;
};

enum reel_magic { REEL_MAGIC_NONE, REEL_MAGIC_FILE, REEL_MAGIC_PIPE };

/** Judges the first 16 bytes. */
enum reel_magic reel_header_identify(struct reel_bytes start, bool *swap);
/**
 * Fills the input's meta from its first file, and gives the part of the data section that is there.
 * If the attr table is unusable the meta is left without events.
 */
struct reel_error *reel_header_read(struct reel_input *input, struct reel_section *data);
