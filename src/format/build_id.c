#include "format/build_id.h"

#include <elf.h>
#include <stdio.h>
#include <unistd.h>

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

/* A recorder calls this for every mapped file, so it reads the few headers itself rather than setting up libelf. */
bool reel_build_id_from_file(int fd, struct reel_build_id *id)
{
	enum { MOST_SEGMENTS = 128, MOST_NOTES = 4096 };
	uint8_t header[sizeof(Elf64_Ehdr)], segment[sizeof(Elf64_Phdr)], notes[MOST_NOTES];
	*id = (struct reel_build_id){ 0 };
	if (pread(fd, header, sizeof header, 0) != sizeof header || memcmp(header, ELFMAG, SELFMAG) != 0)
		return false;
	bool wide = header[EI_CLASS] == ELFCLASS64, swap = (header[EI_DATA] == ELFDATA2MSB) != REEL_HOST_BIG_ENDIAN;
#define AT(bytes, type, member) ((bytes) + (wide ? offsetof(Elf64_##type, member) : offsetof(Elf32_##type, member)))
#define WORD(at) (wide ? reel_load64(at, swap) : reel_load32(at, swap))
	uint64_t table = WORD(AT(header, Ehdr, e_phoff));
	unsigned count = reel_load16(AT(header, Ehdr, e_phnum), swap);
	size_t stride = wide ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr);
	for (unsigned i = 0; i < count && i < MOST_SEGMENTS; i++) {
		if (pread(fd, segment, stride, table + i * stride) != (ssize_t)stride)
			return false;
		if (reel_load32(segment, swap) != PT_NOTE)
			continue;
		uint64_t size = WORD(AT(segment, Phdr, p_filesz));
		ssize_t got = pread(fd, notes, REEL_MIN(size, sizeof notes), WORD(AT(segment, Phdr, p_offset)));
		if (got > 0 && reel_build_id_from_notes(notes, got, swap, id))
			return true;
	}
	return false;
}
