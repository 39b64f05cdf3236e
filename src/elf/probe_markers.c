/* Finds USDT markers by their notes. */
#include "elf/probe_sites.h"

#include "elf/function_walk.h"

#define MARKER_NOTE_TYPE 3
#define MARKER_NOTE_OWNER "stapsdt"

struct marker {
	uint64_t address, base, semaphore;
	const char *provider, *name, *arguments; // Borrowed from the note.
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
	marker->arguments = reel_cursor_string(&cursor);
	return !cursor.failed;
}

/** Adds every marker's name to `names`, and the places of the one called `name` to `places`, unless that is NULL. */
static struct reel_error *search_markers(const struct reel_code *code, const char *name,
					 struct reel_probe_places *places, struct reel_names *names)
{
	const struct reel_elf *elf = code->file;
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
		struct reel_probe_place place = { .address = marker.address + moved,
						  .semaphore = marker.semaphore ? marker.semaphore + moved : 0,
						  .arguments = marker.arguments,
						  .flags = REEL_PLACE_INSIDE };
		if (places && !strcmp(*reel_vec_last(&names->names), name)) {
			REEL_TRY(reel_probe_place_add(code, place, places));
			REEL_TRY(reel_check_marker_address(code, place.address));
		}
	}
	reel_names_sort(names);
	return NULL;
}

struct reel_error *reel_probe_list_markers(const struct reel_code *code, struct reel_names *names)
{
	return search_markers(code, NULL, NULL, names);
}

struct reel_error *reel_probe_find_marker(const struct reel_code *code, const char *name,
					  struct reel_probe_places *places)
{
	REEL_LOCAL(reel_names) names = { 0 };
	REEL_TRY(search_markers(code, name, places, &names));
	if (places->list.count)
		return NULL;
	return reel_probe_not_found("USDT marker", name, &names,
				    names.names.count ? "'perfreel list usdt:PATH' names the others" :
							"it has none at all");
}
