#include "elf/elf_file.h"

#include <errno.h>
#include <fcntl.h>
#include <link.h>
#include <lzma.h>
#include <pthread.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/io.h"

#define MAX_SEGMENTS 256
#define MAX_NOTES REEL_KIB(4)
// Use at most half of the descriptor limit for files that are read bit by bit.
#define DESCRIPTOR_SHARE 2
#define MAX_MINI_DEBUG_INFO REEL_MIB(256)
#define INFLATE_STEP REEL_KIB(256)

static void start_libelf(void)
{
	elf_version(EV_CURRENT);
}

static void read_notes(struct reel_elf *file, uint64_t offset, uint64_t size)
{
	uint8_t notes[MAX_NOTES];
	size = REEL_MIN(size, sizeof notes);
	if (!file->build_id.size && reel_elf_read(file, offset, notes, size))
		reel_build_id_from_notes(notes, size, file->swap, &file->build_id);
}

static bool read_segments(struct reel_elf *file)
{
	size_t count;
	if (elf_getphdrnum(file->handle, &count))
		return true;
	for (size_t i = 0; i < REEL_MIN(count, MAX_SEGMENTS); i++) {
		GElf_Phdr header;
		errno = 0;
		if (!gelf_getphdr(file->handle, (int)i, &header))
			return errno != ENOMEM;
		if (header.p_type == PT_NOTE)
			read_notes(file, header.p_offset, header.p_filesz);
		struct reel_elf_segment segment = { header.p_offset, header.p_filesz,	    header.p_vaddr,
						    header.p_memsz,  header.p_flags & PF_X, header.p_flags & PF_W };
		if (header.p_type == PT_LOAD && !reel_vec_push(&file->segments, segment))
			return false;
	}
	return true;
}

/** Modules have no segments, and those of a debug file need not point at anything. */
static void read_sections(struct reel_elf *file)
{
	file->has_code = true;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->handle, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header))
			continue;
		if (header.sh_type == SHT_NOBITS && !strcmp(reel_elf_section_name(file, &header), ".text"))
			file->has_code = false;
		if (header.sh_type == SHT_NOTE)
			read_notes(file, header.sh_offset, header.sh_size);
	}
}

/** The files that perf inject --jit writes may have no segment. */
static bool make_up_segment(struct reel_elf *file)
{
	GElf_Shdr text;
	if (file->segments.count || file->header.e_type == ET_REL || !reel_elf_section(file, ".text", &text))
		return true;
	return reel_vec_push(&file->segments, (struct reel_elf_segment){ text.sh_offset, text.sh_size, text.sh_addr,
									 text.sh_size, true, false });
}

/** A descriptor of our own, or -1 if they are short. */
static int spare_descriptor(int fd)
{
	REEL_AUTO_CLOSE int own = fcntl(fd, F_DUPFD_CLOEXEC, 0);
	uint64_t wanted = (uint64_t)own * DESCRIPTOR_SHARE;
	return own >= 0 && reel_io_raise_file_limit(wanted) >= wanted ? reel_take_fd(&own) : -1;
}

struct reel_elf *reel_elf_open(int fd)
{
	static pthread_once_t once = PTHREAD_ONCE_INIT;
	pthread_once(&once, start_libelf);
	REEL_AUTO(reel_elf) file = calloc(1, sizeof *file);
	if (!file)
		return NULL;
	file->fd = spare_descriptor(fd);
	if (!fstat(fd, &file->status))
		file->handle = elf_begin(file->fd < 0 ? fd : file->fd, ELF_C_READ, NULL);
	// FDREAD reads the whole file, and ends the use of the descriptor.
	if (!file->handle || elf_kind(file->handle) != ELF_K_ELF ||
	    (file->fd < 0 && elf_cntl(file->handle, ELF_C_FDREAD)) || !gelf_getehdr(file->handle, &file->header))
		return NULL;
	file->swap = (file->header.e_ident[EI_DATA] == ELFDATA2MSB) != REEL_HOST_BIG_ENDIAN;
	if (elf_getshdrstrndx(file->handle, &file->section_names))
		file->section_names = SHN_UNDEF;
	read_sections(file);
	return read_segments(file) && make_up_segment(file) ? REEL_TAKE(file) : NULL;
}

struct reel_elf *reel_elf_from_bytes(struct reel_bytes bytes)
{
	REEL_AUTO_CLOSE int fd = memfd_create("elf", MFD_CLOEXEC);
	if (fd < 0)
		return NULL;
	REEL_AUTO(reel_error) error = reel_io_write(fd, "memory", bytes.data, bytes.size);
	return error ? NULL : reel_elf_open(fd);
}

void reel_elf_free(struct reel_elf *file)
{
	if (!file)
		return;
	elf_end(file->handle);
	reel_auto_close(&file->fd);
	REEL_EACH(buffer, &file->buffers)
		free(*buffer);
	reel_vec_release(&file->buffers);
	reel_vec_release(&file->segments);
	free(file);
}

const char *reel_elf_section_name(const struct reel_elf *file, const GElf_Shdr *header)
{
	const char *name = elf_strptr(file->handle, file->section_names, header->sh_name);
	return name ? name : "";
}

static Elf_Scn *find_section(const struct reel_elf *file, const char *name, uint32_t type, GElf_Shdr *found)
{
	for (Elf_Scn *section = NULL; (section = elf_nextscn(file->handle, section));) {
		GElf_Shdr header;
		if (!gelf_getshdr(section, &header) || header.sh_type == SHT_NOBITS || !header.sh_size)
			continue;
		if (name ? !strcmp(reel_elf_section_name(file, &header), name) : header.sh_type == type) {
			if (found)
				*found = header;
			return section;
		}
	}
	return NULL;
}

Elf_Scn *reel_elf_section(const struct reel_elf *file, const char *name, GElf_Shdr *header)
{
	return find_section(file, name, SHT_NULL, header);
}

Elf_Scn *reel_elf_section_of_type(const struct reel_elf *file, uint32_t type, GElf_Shdr *header)
{
	return find_section(file, NULL, type, header);
}

struct reel_bytes reel_elf_section_bytes(Elf_Scn *section)
{
	const Elf_Data *data = section ? elf_rawdata(section, NULL) : NULL;
	return data && data->d_buf ? (struct reel_bytes){ data->d_buf, data->d_size } : (struct reel_bytes){ 0 };
}

struct reel_bytes reel_elf_bytes(const struct reel_elf *file)
{
	const Elf_Data *data = elf_getdata_rawchunk(file->handle, 0, file->status.st_size, ELF_T_BYTE);
	return data && reel_elf_is_unchanged(file) ? (struct reel_bytes){ data->d_buf, data->d_size } :
						     (struct reel_bytes){ 0 };
}

bool reel_elf_read(const struct reel_elf *file, uint64_t offset, void *data, size_t size)
{
	if (file->fd >= 0)
		return pread(file->fd, data, size, (off_t)offset) == (ssize_t)size;
	size_t total = 0;
	const char *all = elf_rawfile(file->handle, &total);
	if (!all || offset > total || size > total - offset)
		return false;
	memcpy(data, all + offset, size);
	return true;
}

bool reel_elf_is_unchanged(const struct reel_elf *file)
{
	const struct stat *then = &file->status;
	struct stat now;
	return file->fd < 0 ||
	       (!fstat(file->fd, &now) && now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
		now.st_mtim.tv_nsec == then->st_mtim.tv_nsec);
}

bool reel_elf_has_code(const struct reel_elf *file)
{
	return file->has_code;
}

bool reel_elf_has_symtab(const struct reel_elf *file)
{
	return reel_elf_section_of_type(file, SHT_SYMTAB, NULL);
}

bool reel_elf_has_dwarf(const struct reel_elf *file)
{
	return reel_elf_section(file, ".debug_info", NULL) || reel_elf_section(file, ".zdebug_info", NULL);
}

const char *reel_elf_debug_link(const struct reel_elf *file, uint32_t *crc)
{
	struct reel_bytes link = reel_elf_section_bytes(reel_elf_section(file, ".gnu_debuglink", NULL));
	struct reel_cursor cursor = reel_cursor_make(link.data, link.size, file->swap);
	const char *name = reel_cursor_string(&cursor);
	reel_cursor_bytes(&cursor, -(strlen(name) + 1) % sizeof *crc);
	*crc = reel_cursor_u32(&cursor);
	return cursor.failed || !*name ? NULL : name;
}

struct reel_elf *reel_elf_mini_debug_info(const struct reel_elf *file)
{
	struct reel_bytes packed = reel_elf_section_bytes(reel_elf_section(file, ".gnu_debugdata", NULL));
	lzma_stream stream = { .next_in = packed.data, .avail_in = packed.size };
	if (!packed.size || lzma_stream_decoder(&stream, MAX_MINI_DEBUG_INFO, 0) != LZMA_OK)
		return NULL;
	REEL_LOCAL(reel_buffer) plain = { 0 };
	lzma_ret status = LZMA_OK;
	while (status == LZMA_OK && plain.size < MAX_MINI_DEBUG_INFO &&
	       (stream.next_out = reel_buffer_room(&plain, INFLATE_STEP))) {
		stream.avail_out = INFLATE_STEP;
		status = lzma_code(&stream, LZMA_FINISH);
		plain.size += INFLATE_STEP - stream.avail_out;
	}
	lzma_end(&stream);
	return status == LZMA_STREAM_END ? reel_elf_from_bytes(reel_buffer_bytes(&plain)) : NULL;
}

struct reel_elf *reel_elf_own_vdso(void)
{
	const ElfW(Ehdr) *header = (const void *)getauxval(AT_SYSINFO_EHDR); // NOLINT(performance-no-int-to-ptr)
	if (!header)
		return NULL;
	// The linker puts the section headers last.
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	return reel_elf_from_bytes((struct reel_bytes){ (const uint8_t *)header, size });
}
