#include "format/build_id.h"

#include <elf.h>
#include <stdio.h>

#include "base/cursor.h"

bool reel_build_id_matches(const struct reel_build_id *a, const struct reel_build_id *b)
{
	return a->size && b->size && memcmp(a->bytes, b->bytes, REEL_BUILD_ID_MAX) == 0;
}

struct reel_label reel_build_id_hex(const struct reel_build_id *id)
{
	struct reel_label label = { 0 };
	for (size_t i = 0; i < id->size && i < REEL_BUILD_ID_MAX; i++)
		snprintf(label.text + 2 * i, 3, "%02x", id->bytes[i]);
	return label;
}

bool reel_build_id_from_notes(const void *notes, size_t size, bool swap, struct reel_build_id *id)
{
	*id = (struct reel_build_id){ 0 };
	for (struct reel_cursor cursor = reel_cursor_make(notes, size, swap); cursor.left;) {
		uint32_t name_size = reel_cursor_u32(&cursor), value_size = reel_cursor_u32(&cursor);
		uint32_t type = reel_cursor_u32(&cursor);
		struct reel_bytes name = reel_cursor_bytes(&cursor, name_size);
		reel_cursor_bytes(&cursor, -name_size & 3);
		struct reel_bytes value = reel_cursor_bytes(&cursor, value_size);
		if (type == NT_GNU_BUILD_ID && value.size && name.size == 4 && memcmp(name.data, "GNU", 4) == 0) {
			id->size = REEL_MIN(value.size, REEL_BUILD_ID_MAX);
			memcpy(id->bytes, value.data, id->size);
			return true;
		}
		reel_cursor_bytes(&cursor, -value_size & 3);
	}
	return false;
}
