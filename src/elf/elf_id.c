#include "elf/elf_id.h"

#include <elf.h>
#include <unistd.h>

#include "base/cursor.h"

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
