#include "elf/probe_sites.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/suggest.h"
#include "base/units.h"
#include "elf/demangle.h"
#include "elf/elf_symbols.h"
#include "os/process.h"

#define MARKER_NOTE_TYPE 3
#define MARKER_NOTE_OWNER "stapsdt"
#define VERSION_HIDDEN 0x8000

struct search {
	struct reel_elf *program; // Owned; gives the file offsets, even when the symbols come from a debug file.
	const char *name;	  // NULL to list all in `names`.
	uint64_t offset;
	struct reel_probe_places *places; // Both borrowed.
	struct reel_names *names;
	struct reel_buffer scratch;
	bool is_indirect;
};

static struct reel_error *not_elf(void)
{
	return reel_error_new(REEL_ERR_USAGE,
			      "the file is no ELF program or library; for a script, probe its interpreter");
}

static struct reel_error *to_offset(const struct reel_elf *elf, uint64_t address, bool is_code, uint64_t *offset)
{
	REEL_EACH(segment, &elf->segments) {
		if ((is_code ? segment->is_executable : segment->is_writable) &&
		    address - segment->address < segment->file_size) {
			*offset = address - segment->address + segment->offset;
			return NULL;
		}
	}
	return reel_error_new(REEL_ERR_USAGE, "the address %#" PRIx64 " is not in the file's %s", address,
			      is_code ? "code" : "data");
}

/** The kernel takes the first writable map of the semaphore's page, and lld lets two segments share a page. */
static bool is_shadowed(const struct reel_elf *elf, uint64_t offset)
{
	uint64_t page = sysconf(_SC_PAGESIZE);
	REEL_EACH(segment, &elf->segments) {
		uint64_t end = segment->offset + segment->file_size;
		if (segment->is_writable && segment->file_size && end <= offset && (end - 1) / page == offset / page)
			return true;
	}
	return false;
}

static struct reel_error *add_place(const struct reel_elf *elf, uint64_t address, uint64_t semaphore,
				    struct reel_probe_places *places)
{
	struct reel_probe_place place = { 0 };
	REEL_TRY(to_offset(elf, address, true, &place.offset));
	if (semaphore)
		REEL_TRY(to_offset(elf, semaphore, false, &place.semaphore));
	places->semaphore_is_shadowed |= semaphore && is_shadowed(elf, place.semaphore);
	REEL_EACH(known, &places->list)
		if (known->offset == place.offset)
			return NULL;
	REEL_TRY_ALLOC(reel_vec_push(&places->list, place));
	return NULL;
}

/** The name in the source. NULL for a part that the compiler split off a function, which no call enters. */
static const char *source_name(const char *symbol, struct reel_buffer *scratch)
{
	static const char *const copies[] = { "@@", ".constprop.", ".isra.", ".lto_priv.", ".llvm." };
	if (strstr(symbol, ".cold") || strstr(symbol, ".part."))
		return NULL;
	scratch->size = 0;
	reel_demangle(symbol, scratch);
	if (strcmp(reel_buffer_string(scratch), symbol) != 0)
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
	if (search->program->header.e_machine == EM_PPC64 && !search->offset)
		address += PPC64_LOCAL_ENTRY_OFFSET(symbol->st_other);
	if (search->program->header.e_machine == EM_ARM && address & 1)
		return reel_error_new(REEL_ERR_UNSUPPORTED, "the kernel cannot probe Thumb code");
	return add_place(search->program, address, 0, search->places);
}

static struct reel_error *search_table(struct search *search, const struct reel_elf *elf, uint32_t kind)
{
	struct reel_elf_table table = reel_elf_table_open(elf, reel_elf_section_of_type(elf, kind, NULL));
	Elf_Data *versions =
		kind == SHT_DYNSYM ? elf_getdata(reel_elf_section_of_type(elf, SHT_GNU_versym, NULL), NULL) : NULL;
	for (int i = 0; i < (int)table.count; i++) {
		GElf_Sym symbol = { 0 };
		const char *name = reel_elf_table_get(&table, i, &symbol);
		int type = GELF_ST_TYPE(symbol.st_info);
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

static void search_release(struct search *search)
{
	reel_elf_free(search->program);
	reel_buffer_release(&search->scratch);
}

static struct reel_error *search_symbols(struct search *search)
{
	REEL_TRY(search_table(search, search->program, SHT_SYMTAB));
	REEL_TRY(search_table(search, search->program, SHT_DYNSYM));
	if (search->name && search->places->list.count)
		return NULL;
	const struct reel_label id = reel_build_id_hex(&search->program->build_id);
	REEL_AUTO_CLOSE int fd =
		*id.text ? reel_open_formatted("/usr/lib/debug/.build-id/%.2s/%s.debug", id.text, id.text + 2) : -1;
	REEL_AUTO(reel_elf) debug = fd < 0 ? NULL : reel_elf_open(fd);
	return debug ? search_table(search, debug, SHT_SYMTAB) : NULL;
}

struct reel_error *reel_probe_list_functions(int fd, struct reel_names *names)
{
	REEL_LOCAL(search) search = { .program = reel_elf_open(fd), .names = names };
	if (!search.program)
		return not_elf();
	REEL_TRY(search_symbols(&search));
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
	REEL_LOCAL(search) search = { .program = reel_elf_open(fd), .name = name, .offset = offset, .places = places };
	const struct reel_elf *elf = search.program;
	if (!elf)
		return not_elf();
	if (on_return && reel_elf_section(elf, ".go.buildinfo", NULL))
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "a return probe would crash this Go program when it moves a stack; "
				      "put a uprobe on the function's return instruction instead");
	if (!strncmp(name, "0x", 2)) {
		uint64_t address;
		REEL_TRY(reel_parse_number(name, UINT64_MAX, &address));
		return add_place(elf, address + offset, 0, places);
	}
	REEL_TRY(search_symbols(&search));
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
	REEL_AUTO(reel_elf) elf = reel_elf_open(fd);
	if (!elf)
		return not_elf();
	GElf_Shdr base;
	Elf_Data *notes = elf_getdata(reel_elf_section(elf, ".note.stapsdt", NULL), NULL);
	bool has_base = reel_elf_section(elf, ".stapsdt.base", &base);
	GElf_Nhdr note;
	for (size_t at = 0, owner, body; notes && (at = gelf_getnote(notes, at, &note, &owner, &body));) {
		const uint8_t *data = notes->d_buf;
		struct marker marker;
		if (note.n_type != MARKER_NOTE_TYPE || note.n_namesz != sizeof MARKER_NOTE_OWNER ||
		    memcmp(data + owner, MARKER_NOTE_OWNER, note.n_namesz) != 0 ||
		    !decode_marker(&elf->header, data + body, note.n_descsz, &marker))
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
