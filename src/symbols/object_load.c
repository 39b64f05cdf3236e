#include "symbols/object_load.h"

#include "format/callchain.h"
#include "symbols/jit_files.h"
#include "symbols/kernel.h"

static bool is_executable(const struct reel_mapping *mapping)
{
	return !(mapping->misc & REEL_MISC_MMAP_DATA);
}

static bool is_unlinked(const char *path)
{
	return path[reel_path_live_length(path)];
}

static bool load_user(struct reel_symbols *symbols, struct reel_object *object, const struct reel_sighting *sighting)
{
	const struct reel_mapping *mapping = sighting->mapping;
	const char *path = mapping->image->path;
	// A file that the recorder has tagged holds generated code.
	bool is_anonymous = reel_path_is_anonymous(path) || reel_jit_identity(0, &mapping->image->identity).generation;
	if (!is_anonymous && (path[0] != '[' || !strcmp(path, REEL_VDSO_NAME))) {
		object->kind = REEL_OBJECT_FILE;
		object->ignores_offset = path[0] == '[';
		object->binary = reel_symbols_binary(symbols, &object->wanted, &object->problem);
	}
	// Some runtimes map their code twice, to write it and to run it, and so need a file that is no ELF.
	bool is_shared_code = !is_anonymous && !object->binary && !object->wanted.identity.build_id.size &&
			      (reel_path_is_memfd(path) || (is_unlinked(path) && reel_jit_has_map(symbols, sighting)));
	if ((is_anonymous || is_shared_code) && is_executable(mapping))
		return reel_jit_load(symbols, object, sighting);
	if (object->binary && !reel_object_use_table(object, &object->binary->table))
		return false;
	if (object->binary || !is_executable(mapping))
		object->problem = REEL_PROBLEM_NONE;
	return reel_object_name(symbols, object, reel_path_base_name(path), path);
}

static bool load_ksymbol(struct reel_symbols *symbols, struct reel_object *object, const char *name)
{
	object->kind = REEL_OBJECT_KSYMBOL;
	return reel_object_name(symbols, object, name, name) &&
	       (object->functions[0] = reel_symbols_function(symbols, object->unknown->dso, true, name, strlen(name)));
}

/** `name` is "FILE:FUNCTION". */
static bool load_script(struct reel_symbols *symbols, struct reel_object *object, const char *name)
{
	const char *function = strrchr(name, ':') + 1;
	REEL_AUTO_FREE char *file = strndup(name, function - 1 - name);
	object->kind = REEL_OBJECT_SCRIPT;
	return file && reel_object_name(symbols, object, reel_path_base_name(file), file) &&
	       (object->functions[0] = reel_symbols_script_function(symbols, object->unknown->dso, function));
}

static bool load(struct reel_symbols *symbols, struct reel_object *object, const struct reel_sighting *sighting)
{
	const struct reel_mapping *mapping = sighting->mapping;
	const struct reel_image *image = mapping->image;
	if (image->kind == REEL_IMAGE_KSYMBOL)
		return load_ksymbol(symbols, object, image->path);
	if (reel_script_name(image->path))
		return load_script(symbols, object, reel_script_name(image->path));
	object->wanted = (struct reel_wanted){
		.meta = sighting->meta,
		.path = strndup(image->path, reel_path_live_length(image->path)),
		.identity = reel_identity_of(sighting->meta, sighting->tasks, image),
		.pid = image->kind == REEL_IMAGE_USER ? sighting->pid : 0,
		.start = mapping->start,
		.end = mapping->end,
	};
	return object->wanted.path &&
	       (image->kind == REEL_IMAGE_USER ? load_user : reel_kernel_load)(symbols, object, sighting);
}

/** Builds the key of the mapping's object. It holds no pointer to the image, which may be freed first. */
static void describe(const struct reel_sighting *sighting, struct reel_buffer *key)
{
	const struct reel_mapping *mapping = sighting->mapping;
	const struct reel_image *image = mapping->image;
	const struct reel_file_identity *identity = &image->identity;
	bool is_kernel = image->kind == REEL_IMAGE_KERNEL;
	bool is_per_process = reel_path_is_anonymous(image->path) || reel_path_is_memfd(image->path) ||
			      (is_unlinked(image->path) && !identity->build_id.size);
	struct reel_task task = { 0 };
	if (is_per_process)
		reel_tasks_find(sighting->tasks, sighting->pid, sighting->pid, sighting->key, &task);
	const uint64_t words[] = {
		(uintptr_t)sighting->meta,
		(uint64_t)image->kind << 1 | is_executable(mapping),
		(uint64_t)identity->major << 32 | identity->minor,
		identity->inode,
		identity->generation,
		is_kernel ? mapping->start : 0,
		is_kernel ? mapping->offset : 0,
		(uint64_t)task.program << 32 | task.pid,
		!strcmp(image->path, REEL_VDSO_NAME) && mapping->start > UINT32_MAX,
	};
	reel_buffer_add(key, words, sizeof words);
	reel_buffer_add(key, identity->build_id.bytes, sizeof identity->build_id.bytes);
	reel_buffer_text(key, image->path);
}

struct reel_object *reel_symbols_object(struct reel_symbols *symbols, const struct reel_sighting *sighting)
{
	REEL_LOCAL(reel_buffer) key = { 0 };
	describe(sighting, &key);
	pthread_mutex_lock(&symbols->lock);
	void **slot = key.failed ? NULL : reel_register_slot(&symbols->objects, key.data, key.size);
	if (slot && !*slot)
		*slot = reel_object_new();
	struct reel_object *object = slot ? *slot : NULL;
	pthread_mutex_unlock(&symbols->lock);

	if (object) {
		pthread_mutex_lock(&object->loading);
		if (!object->is_loaded && !load(symbols, object, sighting))
			object->unknown = NULL;
		object->is_loaded = true;
		pthread_mutex_unlock(&object->loading);
	}
	if (object && object->unknown)
		return object;
	reel_symbols_fail(symbols);
	return NULL;
}
