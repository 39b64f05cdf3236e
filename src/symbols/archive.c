#include "symbols/archive.h"

#include "symbols/files/bundle.h"
#include "symbols/files/cache_writer.h"
#include "symbols/object.h"
#include "symbols/sources.h"

struct piece {
	struct reel_build_id id;
	struct reel_label leaf;
	const char *path; // Borrowed.
	struct reel_bytes content;
	bool is_list; // A parsed kallsyms, whose separators are NULs.
};

struct packing {
	REEL_VEC(struct piece) pieces;
	struct reel_table contents; // From an ELF file to its bytes, which it owns.
	bool failed;
};

static void packing_release(struct packing *packing)
{
	reel_vec_release(&packing->pieces);
	reel_table_release(&packing->contents);
}

static void add_piece(struct packing *packing, struct reel_build_id id, const char *leaf, const char *path,
		      struct reel_bytes content)
{
	struct piece piece = { id, .path = path, .content = content };
	strncpy(piece.leaf.text, leaf, sizeof piece.leaf.text - 1);
	piece.is_list = !strncmp(leaf, REEL_LEAF_KALLSYMS, strlen(REEL_LEAF_KALLSYMS));
	packing->failed |= content.size && !reel_vec_push(&packing->pieces, piece);
}

/** Many objects can share a build, and each reading takes memory of its own. */
static void add_file(struct packing *packing, struct reel_build_id id, const char *leaf, const char *path,
		     const struct reel_elf *file)
{
	union reel_value *known = reel_table_put(&packing->contents, (uintptr_t)file);
	packing->failed |= !known;
	if (known && !known->pointer)
		known->pointer = (void *)reel_elf_bytes(file).data;
	if (known && known->pointer)
		add_piece(packing, id, leaf, path, (struct reel_bytes){ known->pointer, file->status.st_size });
}

static void add_binary(struct packing *packing, const struct reel_object *object)
{
	struct reel_binary *binary = object->binary;
	const struct reel_elf *code = binary->code, *dwarf = reel_binary_dwarf(binary);
	const char *path = object->wanted.path;
	struct reel_build_id id = reel_wanted_id(&object->wanted);
	if (code)
		add_file(packing, id, strcmp(path, REEL_VDSO_NAME) ? REEL_LEAF_ELF : REEL_LEAF_VDSO, path, code);
	const struct reel_elf *debug = dwarf && (!binary->debug || reel_elf_has_symtab(dwarf)) ? dwarf : binary->debug;
	if (debug && debug != code)
		add_file(packing, debug->build_id.size ? debug->build_id : id, REEL_LEAF_DEBUG, path, debug);
	if (!dwarf || !reel_elf_section(dwarf, REEL_SUPPLEMENT_LINK, NULL))
		return;
	packing->failed |= !binary->sources && !(binary->sources = reel_sources_new(binary, true));
	const struct reel_elf *supplement = binary->sources ? reel_sources_supplement(binary->sources) : NULL;
	if (supplement)
		add_file(packing, supplement->build_id, REEL_LEAF_DEBUG, "[dwz]", supplement);
}

static void add_object(struct packing *packing, const struct reel_object *object)
{
	if (object->binary)
		add_binary(packing, object);
	const struct reel_kallsyms_key *list = &object->kallsyms_key;
	if (object->kallsyms)
		add_piece(packing, list->id, reel_cache_boot_leaf(list->text_address).text,
			  list->is_module ? object->wanted.path : REEL_KERNEL_NAME,
			  reel_buffer_bytes(&object->kallsyms->text));
	if (!object->jit)
		return;
	struct reel_build_id id = reel_wanted_id(&object->wanted);
	add_piece(packing, id, REEL_LEAF_JIT_DUMP, REEL_JIT_NAME, reel_buffer_bytes(&object->jit->dump));
	add_piece(packing, id, REEL_LEAF_JIT_MAP, REEL_JIT_NAME, reel_buffer_bytes(&object->jit->map));
	add_piece(packing, id, REEL_LEAF_JIT_TIMES, REEL_JIT_NAME, reel_buffer_bytes(&object->jit->growth));
}

static int compare_keys(const struct piece *a, const struct piece *b)
{
	int order = memcmp(a->id.bytes, b->id.bytes, sizeof a->id.bytes);
	return order ? order : strcmp(a->leaf.text, b->leaf.text);
}

/** Of those with one key the largest comes first: a kallsyms list with more modules is the later one. */
static int compare_pieces(const void *left, const void *right)
{
	const struct piece *a = left, *b = right;
	int order = compare_keys(a, b);
	order = order ? order : REEL_COMPARE(b->content.size, a->content.size);
	return order ? order : strcmp(a->path, b->path);
}

static struct reel_error *pack_piece(const struct piece *piece, struct reel_buffer *body)
{
	struct reel_cache_key key = { piece->id, piece->path, piece->leaf.text };
	if (!piece->is_list)
		return reel_bundle_add(body, &key, piece->content);
	REEL_LOCAL(reel_buffer) text = { 0 };
	reel_buffer_add(&text, piece->content.data, piece->content.size - 1); // Parsing added a last newline.
	REEL_TRY(reel_buffer_check(&text));
	for (size_t i = 0; i < text.size; i++) {
		if (!text.data[i])
			text.data[i] = piece->content.data[i + 1] == '[' ? '\t' : '\n';
	}
	if (reel_path_is_kernel(piece->path))
		return reel_bundle_add(body, &key, reel_buffer_bytes(&text));
	REEL_LOCAL(reel_buffer) lines = { 0 };
	reel_kallsyms_extract(reel_buffer_bytes(&text), piece->path, &lines);
	REEL_TRY(reel_buffer_check(&lines));
	return reel_bundle_add(body, &key, reel_buffer_bytes(&lines));
}

struct reel_error *reel_archive_pack(struct reel_symbols *symbols, struct reel_buffer *body,
				     struct reel_archive_totals *totals)
{
	REEL_LOCAL(packing) packing = { 0 };
	REEL_EACH(object, &symbols->objects.values) {
		if (*object)
			add_object(&packing, *object);
	}
	REEL_TRY_ALLOC(!packing.failed);
	reel_vec_sort(&packing.pieces, compare_pieces);
	REEL_EACH(piece, &packing.pieces) {
		REEL_TRY(reel_progress(symbols->observer, "packing", piece - packing.pieces.items,
				       packing.pieces.count));
		if (piece > packing.pieces.items && !compare_keys(piece - 1, piece))
			continue;
		REEL_TRY(pack_piece(piece, body));
		totals->files++;
	}
	totals->size = body->size;
	return NULL;
}

static struct reel_error *unpack_as(struct reel_cache_writer *writer, const struct reel_bundle_entry *entry,
				    const char *leaf, struct reel_archive_totals *totals)
{
	struct reel_cache_key key = { entry->key.id, entry->key.path, leaf };
	if (reel_cache_touch(writer, &key))
		return NULL;
	REEL_AUTO_CLOSE int fd = -1;
	REEL_TRY(reel_bundle_unpack(entry, &fd));
	REEL_TRY(reel_cache_put_file(writer, &key, fd));
	totals->files++;
	totals->size += entry->size;
	return NULL;
}

struct reel_error *reel_archive_unpack(const struct reel_meta *meta, const char *directory,
				       struct reel_archive_totals *totals)
{
	REEL_AUTO_FREE char *cache = reel_cache_directory(directory);
	if (!cache)
		return reel_error_new(REEL_ERR_USAGE, "HOME is not set; name a cache with --buildid-dir");
	REEL_LOCAL(reel_cache_writer) writer = { cache, .limit = UINT64_MAX };
	struct reel_bundle_entry entry;
	for (size_t position = 0; reel_bundle_next(meta, &position, &entry);) {
		REEL_TRY(unpack_as(&writer, &entry, entry.key.leaf, totals));
		// perf knows only the plain name.
		if (reel_path_is_kernel(entry.key.path) &&
		    !strncmp(entry.key.leaf, REEL_LEAF_KALLSYMS, strlen(REEL_LEAF_KALLSYMS)))
			REEL_TRY(unpack_as(&writer, &entry, REEL_LEAF_KALLSYMS, totals));
	}
	return NULL;
}
