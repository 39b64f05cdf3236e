#include "elf/probe_sites.h"

#include <gelf.h>
#include <inttypes.h>
#include <libiberty/demangle.h>
#include <stdio.h>
#include <unistd.h>

#include "base/suggest.h"
#include "format/build_id.h"
#include "os/io.h"

#define MARKER_NOTE_TYPE 3
#define MARKER_NOTE_OWNER "stapsdt"
#define VERSION_HIDDEN 0x8000

#define AUTO_ELF __attribute__((cleanup(end_elf))) Elf *

struct search {
	Elf *program; // Borrowed; gives the file offsets, even when the symbols come from a debug file.
	GElf_Ehdr header;
	const char *name; // NULL to list all in `names`.
	uint64_t offset;
	struct reel_probe_places *places; // Both borrowed.
	struct reel_names *names;
	struct reel_buffer scratch;
	bool is_indirect;
};

static void end_elf(Elf **elf)
{
	elf_end(*elf);
}

static Elf *begin_elf(int fd)
{
	elf_version(EV_CURRENT);
	return fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);
}

static struct reel_error *not_elf(void)
{
	return reel_error_new(REEL_ERR_USAGE,
			      "the file is no ELF program or library; for a script, probe its interpreter");
}

static Elf_Scn *find_section(Elf *elf, const char *name, GElf_Shdr *header)
{
	size_t names;
	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *own = gelf_getshdr(section, header) ? elf_strptr(elf, names, header->sh_name) : NULL;
		if (own && !strcmp(own, name))
			return section;
	}
	return NULL;
}

/** `access` is the PF_ flag that the address's segment must have. */
static struct reel_error *to_offset(Elf *elf, uint64_t address, unsigned access, uint64_t *offset)
{
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & access &&
		    address - segment.p_vaddr < segment.p_filesz) {
			*offset = address - segment.p_vaddr + segment.p_offset;
			return NULL;
		}
	}
	return reel_error_new(REEL_ERR_USAGE, "the address %#" PRIx64 " is not in the file's %s", address,
			      access == PF_X ? "code" : "data");
}

/** The kernel takes the first writable map of the semaphore's page, and lld lets two segments share a page. */
static bool is_shadowed(Elf *elf, uint64_t offset)
{
	uint64_t page = sysconf(_SC_PAGESIZE);
	GElf_Phdr segment;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		uint64_t end = segment.p_offset + segment.p_filesz;
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_W && segment.p_filesz && end <= offset &&
		    (end - 1) / page == offset / page)
			return true;
	}
	return false;
}

static struct reel_error *add_place(Elf *elf, uint64_t address, uint64_t semaphore, struct reel_probe_places *places)
{
	struct reel_probe_place place = { 0 };
	REEL_TRY(to_offset(elf, address, PF_X, &place.offset));
	if (semaphore)
		REEL_TRY(to_offset(elf, semaphore, PF_W, &place.semaphore));
	places->semaphore_is_shadowed |= semaphore && is_shadowed(elf, place.semaphore);
	REEL_EACH(known, &places->list)
		if (known->offset == place.offset)
			return NULL;
	REEL_TRY_ALLOC(reel_vec_push(&places->list, place));
	return NULL;
}

static void append_piece(const char *piece, size_t length, void *buffer)
{
	reel_buffer_add(buffer, piece, length);
}

/** The name in the source. NULL for a part that the compiler split off a function, which no call enters. */
static const char *source_name(const char *symbol, struct reel_buffer *scratch)
{
	static const char *const copies[] = { "@@", ".constprop.", ".isra.", ".lto_priv.", ".llvm." };
	if (strstr(symbol, ".cold") || strstr(symbol, ".part."))
		return NULL;
	scratch->size = 0;
	if (symbol[0] == '_' && rust_demangle_callback(symbol, DMGL_NO_OPTS, append_piece, scratch))
		return reel_buffer_string(scratch);
	scratch->size = 0;
	if (symbol[0] == '_' && cplus_demangle_v3_callback(symbol, DMGL_NO_OPTS, append_piece, scratch))
		return reel_buffer_string(scratch);
	size_t length = strlen(symbol);
	for (size_t i = 0; i < REEL_COUNT(copies); i++) {
		const char *suffix = strstr(symbol, copies[i]);
		length = suffix ? REEL_MIN(length, (size_t)(suffix - symbol)) : length;
	}
	scratch->size = 0;
	reel_buffer_add(scratch, symbol, length);
	return reel_buffer_string(scratch);
}

static struct reel_error *add_symbol(struct search *search, const GElf_Sym *symbol)
{
	if (search->offset && search->offset >= symbol->st_size)
		return reel_error_new(REEL_ERR_USAGE, "the function is only %" PRIu64 " bytes long",
				      (uint64_t)symbol->st_size);
	uint64_t address = symbol->st_value + search->offset;
	// On POWER, calls from within the file skip the function's first instructions.
	if (search->header.e_machine == EM_PPC64 && !search->offset)
		address += PPC64_LOCAL_ENTRY_OFFSET(symbol->st_other);
	if (search->header.e_machine == EM_ARM && address & 1)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the kernel cannot probe Thumb code");
	return add_place(search->program, address, 0, search->places);
}

static struct reel_error *search_table(struct search *search, Elf *elf, const char *table)
{
	GElf_Shdr header = { 0 }, unused;
	Elf_Data *symbols = elf_getdata(find_section(elf, table, &header), NULL);
	if (!symbols || header.sh_type == SHT_NOBITS)
		return NULL;
	Elf_Data *versions =
		header.sh_type == SHT_DYNSYM ? elf_getdata(find_section(elf, ".gnu.version", &unused), NULL) : NULL;
	GElf_Sym symbol;
	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		int type = GELF_ST_TYPE(symbol.st_info);
		const char *name = elf_strptr(elf, header.sh_link, symbol.st_name);
		GElf_Versym version;
		if (!name || (type != STT_FUNC && type != STT_GNU_IFUNC) || symbol.st_shndx == SHN_UNDEF ||
		    (gelf_getversym(versions, i, &version) && version & VERSION_HIDDEN))
			continue;
		const char *plain = source_name(name, &search->scratch);
		if (!search->name && plain && type == STT_FUNC)
			REEL_TRY_ALLOC(reel_names_add(search->names, "%s", plain));
		if (!search->name || (strcmp(name, search->name) != 0 && (!plain || strcmp(plain, search->name) != 0)))
			continue;
		search->is_indirect |= type == STT_GNU_IFUNC;
		if (type == STT_FUNC)
			REEL_TRY(add_symbol(search, &symbol));
	}
	return NULL;
}

static int open_debug_file(int fd)
{
	struct reel_build_id id;
	if (!reel_build_id_from_file(fd, &id))
		return -1;
	const struct reel_label hex = reel_build_id_hex(&id);
	char path[128];
	snprintf(path, sizeof path, "/usr/lib/debug/.build-id/%.2s/%s.debug", hex.text, hex.text + 2);
	return reel_io_open_regular(AT_FDCWD, path);
}

static void search_release(struct search *search)
{
	elf_end(search->program);
	reel_buffer_release(&search->scratch);
}

static struct reel_error *search_symbols(struct search *search, int fd)
{
	REEL_TRY(search_table(search, search->program, ".symtab"));
	REEL_TRY(search_table(search, search->program, ".dynsym"));
	if (search->name && search->places->list.count)
		return NULL;
	REEL_AUTO_CLOSE int debug_fd = open_debug_file(fd);
	AUTO_ELF debug = begin_elf(debug_fd);
	return debug ? search_table(search, debug, ".symtab") : NULL;
}

struct reel_error *reel_probe_list_functions(int fd, struct reel_names *names)
{
	REEL_LOCAL(search) search = { .program = begin_elf(fd), .names = names };
	if (!gelf_getehdr(search.program, &search.header))
		return not_elf();
	REEL_TRY(search_symbols(&search, fd));
	reel_names_sort(names);
	return NULL;
}

static struct reel_error *not_found(const char *kind, const char *name, const struct reel_names *names,
				    const char *advice)
{
	struct reel_suggestion suggestion = { .word = name };
	REEL_EACH(each, &names->names)
		reel_suggestion_offer(&suggestion, *each);
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "the file has no %s '%s'; did you mean '%s'?", kind, name,
				      suggestion.best);
	return reel_error_new(REEL_ERR_USAGE, "the file has no %s '%s'; %s", kind, name, advice);
}

struct reel_error *reel_probe_find_function(int fd, const char *name, uint64_t offset, bool on_return,
					    struct reel_probe_places *places)
{
	REEL_LOCAL(search) search = { .program = begin_elf(fd), .name = name, .offset = offset, .places = places };
	Elf *elf = search.program;
	if (!gelf_getehdr(elf, &search.header))
		return not_elf();
	GElf_Shdr unused;
	if (on_return && find_section(elf, ".go.buildinfo", &unused))
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "a return probe would crash this Go program when it moves a stack; "
				      "put a uprobe on the function's return instruction instead");
	if (!strncmp(name, "0x", 2)) {
		uint64_t address;
		REEL_TRY(reel_parse_number(name, UINT64_MAX, &address));
		return add_place(elf, address + offset, 0, places);
	}
	REEL_TRY(search_symbols(&search, fd));
	if (places->list.count)
		return NULL;
	if (search.is_indirect)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "'%s' only picks an implementation when the program starts; "
				      "probe that one, by the name that 'perfreel report' shows",
				      name);
	REEL_LOCAL(reel_names) names = { 0 };
	REEL_TRY(reel_probe_list_functions(fd, &names));
	return not_found("function", name, &names,
			 "it may be inlined, stripped or in a library; 'perfreel list uprobe:PATH' names the others");
}

struct marker {
	uint64_t address, base, semaphore;
	const char *provider, *name; // Borrowed from the note.
};

static bool decode_marker(const GElf_Ehdr *header, const uint8_t *data, size_t size, struct marker *marker)
{
	struct reel_cursor cursor =
		reel_cursor_make(data, size, (header->e_ident[EI_DATA] == ELFDATA2MSB) != REEL_HOST_BIG_ENDIAN);
	uint64_t *const words[] = { &marker->address, &marker->base, &marker->semaphore };
	for (size_t i = 0; i < REEL_COUNT(words); i++)
		*words[i] =
			header->e_ident[EI_CLASS] == ELFCLASS64 ? reel_cursor_u64(&cursor) : reel_cursor_u32(&cursor);
	marker->provider = reel_cursor_string(&cursor);
	marker->name = reel_cursor_string(&cursor);
	return !cursor.failed;
}

/** Adds every marker's name to `names`, and the places of the one called `name` to `places`, unless that is NULL. */
static struct reel_error *search_markers(int fd, const char *name, struct reel_probe_places *places,
					 struct reel_names *names)
{
	AUTO_ELF elf = begin_elf(fd);
	GElf_Ehdr header;
	if (!gelf_getehdr(elf, &header))
		return not_elf();
	GElf_Shdr section, base;
	Elf_Data *notes = elf_getdata(find_section(elf, ".note.stapsdt", &section), NULL);
	bool has_base = find_section(elf, ".stapsdt.base", &base);
	GElf_Nhdr note;
	for (size_t at = 0, owner, body; notes && (at = gelf_getnote(notes, at, &note, &owner, &body));) {
		const uint8_t *data = notes->d_buf;
		struct marker marker;
		if (note.n_type != MARKER_NOTE_TYPE || note.n_namesz != sizeof MARKER_NOTE_OWNER ||
		    memcmp(data + owner, MARKER_NOTE_OWNER, note.n_namesz) != 0 ||
		    !decode_marker(&header, data + body, note.n_descsz, &marker))
			continue;
		// A note keeps its addresses when the file is moved after linking; the base section tells how far.
		uint64_t moved = has_base && marker.base ? base.sh_addr - marker.base : 0;
		REEL_TRY_ALLOC(reel_names_add(names, "%s:%s", marker.provider, marker.name));
		if (places && !strcmp(*reel_vec_last(&names->names), name))
			REEL_TRY(add_place(elf, marker.address + moved, marker.semaphore ? marker.semaphore + moved : 0,
					   places));
	}
	reel_names_sort(names);
	return NULL;
}

struct reel_error *reel_probe_list_markers(int fd, struct reel_names *names)
{
	return search_markers(fd, NULL, NULL, names);
}

struct reel_error *reel_probe_find_marker(int fd, const char *name, struct reel_probe_places *places)
{
	REEL_LOCAL(reel_names) names = { 0 };
	REEL_TRY(search_markers(fd, name, places, &names));
	if (places->list.count)
		return NULL;
	return not_found("USDT marker", name, &names,
			 names.names.count ? "'perfreel list usdt:PATH' names the others" : "it has none at all");
}

void reel_probe_places_release(struct reel_probe_places *places)
{
	reel_vec_release(&places->list);
}
