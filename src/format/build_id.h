/* The identity of one build of an ELF file or a kernel. */
#pragma once

#include "base/units.h"

#define REEL_BUILD_ID_MAX 20

struct reel_build_id {
	uint8_t size;			  // 0: not known.
	uint8_t bytes[REEL_BUILD_ID_MAX]; // Zero past `size`.
};

/** Both are known and equal. Old files pad a short id with zeros, so the sizes may differ. */
bool reel_build_id_matches(const struct reel_build_id *a, const struct reel_build_id *b);
struct reel_label reel_build_id_hex(const struct reel_build_id *id);
/** Finds the GNU build id among ELF notes, such as a PT_NOTE segment or /sys/kernel/notes. */
bool reel_build_id_from_notes(const void *notes, size_t size, bool swap, struct reel_build_id *id);
