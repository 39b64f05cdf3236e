#include "symbols/kernel.h"

#include <fcntl.h>
#include <stdio.h>

#include "format/features.h"
#include "os/io.h"
#include "os/process.h"
#include "symbols/files/bundle.h"

// A module's first function is at its start, but for a little padding.
#define MODULE_LEAD REEL_KIB(4)

/** The best first. Copies are ahead of /proc, where the kernel takes some 60 ms to print its list. */
enum list_source {
	LIST_GIVEN,
	LIST_SYMFS,
	LIST_SAME_PLACE, // Stored under the build id and the address of the kernel, or of a module that has an id.
	LIST_SAME_BUILD,
	LIST_RUNNING,
	LIST_END,
};

/** The recorded kernel. */
struct kernel {
	struct reel_wanted wanted;
	const char *reference; // Borrowed; a symbol whose address the recording gives,
	uint64_t address;      // or 0 if that was hidden.
};

static struct kernel describe_kernel(const struct reel_sighting *sighting)
{
	struct kernel kernel = { .wanted = { .meta = sighting->meta, .path = REEL_KERNEL_NAME }, .reference = "_text" };
	const struct reel_mapping *mapping =
		reel_kernel_core(reel_tasks_kernel(sighting->tasks, sighting->key, NULL, NULL));
	if (!mapping)
		return kernel;
	kernel.wanted.identity.build_id = reel_identity_of(sighting->meta, NULL, mapping->image).build_id;
	kernel.address = mapping->offset;
	if (strstr(mapping->image->path, "_stext"))
		kernel.reference = "_stext";
	return kernel;
}

static bool is_identified_module(const struct reel_object *object)
{
	return object->kind == REEL_OBJECT_MODULE && object->wanted.identity.build_id.size;
}

static bool is_running(const struct kernel *kernel, const struct reel_object *object)
{
	if (is_identified_module(object)) {
		struct reel_build_id loaded = reel_running_module_id(object->wanted.path);
		if (!reel_build_id_matches(&loaded, &object->wanted.identity.build_id))
			return false;
	}
	struct reel_build_id running = reel_running_kernel_id();
	const struct reel_build_id *recorded = &kernel->wanted.identity.build_id;
	return recorded->size && running.size ? reel_build_id_matches(recorded, &running) :
						reel_is_from_this_kernel(kernel->wanted.meta);
}

static int open_list(const struct reel_symbols *symbols, const struct reel_object *object, const struct kernel *kernel,
		     enum list_source source)
{
	struct reel_label leaf = reel_cache_boot_leaf(object->kallsyms_key.text_address);
	struct reel_cache_key key = { object->kallsyms_key.id, object->wanted.path, leaf.text };
	switch (source) {
	case LIST_GIVEN:
		return symbols->options.kallsyms ? reel_io_open_regular(AT_FDCWD, symbols->options.kallsyms) : -1;
	case LIST_SYMFS:
		return symbols->options.symfs ? reel_open_formatted("%s/proc/kallsyms", symbols->options.symfs) : -1;
	case LIST_RUNNING:
		return is_running(kernel, object) ? reel_io_open_regular(AT_FDCWD, "/proc/kallsyms") : -1;
	case LIST_SAME_BUILD:
		// A cached kallsyms may be years old, and a rebuilt module tends to be loaded at its old address.
		if (object->kind == REEL_OBJECT_MODULE)
			return -1;
		key.leaf = REEL_LEAF_KALLSYMS;
		break;
	default:
		break;
	}
	return kernel->wanted.identity.build_id.size || is_identified_module(object) ?
		       reel_find_stored(&symbols->finder, kernel->wanted.meta, &key) :
		       reel_bundle_open(kernel->wanted.meta, &key);
}

/** Reads each list once. NULL if there is none. */
static const struct reel_kallsyms *get_list(struct reel_symbols *symbols, const struct reel_object *object,
					    const struct kernel *kernel, enum list_source source)
{
	REEL_AUTO_CLOSE int fd = open_list(symbols, object, kernel, source);
	if (fd < 0)
		return NULL;
	const struct reel_kallsyms_key *place = &object->kallsyms_key;
	bool is_stored = source == LIST_SAME_PLACE || source == LIST_SAME_BUILD;
	char key[128];
	int length = snprintf(key, sizeof key, "%d %s %s", source, is_stored ? reel_build_id_hex(&place->id).text : "",
			      source == LIST_SAME_PLACE ? reel_cache_boot_leaf(place->text_address).text : "");
	pthread_mutex_lock(&symbols->kernel_lock);
	void **slot = reel_register_slot(&symbols->kallsyms, key, length);
	bool is_new = slot && !*slot;
	if (is_new)
		*slot = calloc(1, sizeof(struct reel_kallsyms));
	struct reel_kallsyms *list = slot ? *slot : NULL;
	if (list && is_new) {
		reel_read_all(fd, REEL_MAX_KALLSYMS, &list->text);
		if (!reel_kallsyms_parse(list)) {
			reel_kallsyms_release(list);
			list = NULL;
		}
	}
	pthread_mutex_unlock(&symbols->kernel_lock);
	if (!list)
		reel_symbols_fail(symbols);
	return list;
}

/** How far the table's addresses lie above the recording's, as the kernel moves at each boot. False if unknown. */
static bool find_bias(const struct kernel *kernel, const struct reel_symtab *table, uint64_t *bias)
{
	const struct reel_symbol *reference = kernel->address ? reel_symtab_named(table, kernel->reference) : NULL;
	*bias = reference ? reference->start - kernel->address : 0;
	return reference;
}

static bool fits_core(const struct kernel *kernel, const struct reel_kallsyms *list, enum list_source source,
		      uint64_t *bias)
{
	bool is_vouched_for = source == LIST_GIVEN || source == LIST_SYMFS;
	if (!find_bias(kernel, &list->core, bias))
		return is_vouched_for && list->core.symbols.count;
	// If nothing says which kernel was recorded, only its address can suggest that it is this one.
	return source != LIST_RUNNING || !*bias || kernel->wanted.identity.build_id.size ||
	       reel_meta_string(kernel->wanted.meta, REEL_FEATURE_OSRELEASE);
}

/** Only a list from the recorded boot, which has the module where the recording has it. */
static const struct reel_symtab *module_table(const struct reel_kallsyms *list, const struct reel_object *object,
					      uint64_t bias)
{
	const struct reel_module_symbols *module = bias ? NULL : reel_kallsyms_module(list, object->unknown->dso->name);
	return module && module->first_code - object->wanted.start < MODULE_LEAD ? &module->table : NULL;
}

static const struct reel_symtab *table_from_lists(struct reel_symbols *symbols, struct reel_object *object,
						  const struct kernel *kernel)
{
	for (enum list_source source = LIST_GIVEN; source < LIST_END; source++) {
		const struct reel_kallsyms *list = get_list(symbols, object, kernel, source);
		if (list && source == LIST_RUNNING && !list->core.symbols.count)
			object->problem = REEL_PROBLEM_HIDDEN;
		uint64_t bias = 0;
		bool is_own_list = source == LIST_SAME_PLACE && is_identified_module(object);
		if (!list || (!is_own_list && !fits_core(kernel, list, source, &bias)))
			continue;
		const struct reel_symtab *table =
			object->kind == REEL_OBJECT_KERNEL ? &list->core : module_table(list, object, bias);
		if (table) {
			object->kallsyms = list;
			object->bias = bias;
			return table;
		}
	}
	return NULL;
}

static const struct reel_symtab *table_from_elf(struct reel_symbols *symbols, struct reel_object *object,
						const struct kernel *kernel)
{
	enum reel_problem ignored = REEL_PROBLEM_NONE; // The list is what the user should be asked for.
	bool is_identified = object->wanted.identity.build_id.size;
	struct reel_binary *binary = is_identified ? reel_symbols_binary(symbols, &object->wanted, &ignored) : NULL;
	uint64_t bias = -object->wanted.start;
	if (!binary || (object->kind == REEL_OBJECT_KERNEL && !find_bias(kernel, &binary->table, &bias)))
		return NULL;
	object->binary = binary;
	object->bias = bias;
	return &binary->table;
}

/** /lib/modules/.../snd-pcm.ko.xz is [snd_pcm]. */
static bool name_module(struct reel_symbols *symbols, struct reel_object *object, const char *path)
{
	if (!strstr(reel_path_base_name(path), ".ko"))
		return reel_object_name(symbols, object, reel_path_base_name(path), path);
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_buffer_char(&name, '[');
	reel_module_name(path, &name);
	reel_buffer_char(&name, ']');
	return reel_object_name(symbols, object, reel_buffer_string(&name), path) && !name.failed;
}

static bool name_core(struct reel_symbols *symbols, struct reel_object *object, const struct kernel *kernel)
{
	free((char *)object->wanted.path);
	object->wanted = kernel->wanted;
	object->wanted.start = kernel->address;
	object->wanted.path = strdup(REEL_KERNEL_NAME);
	return object->wanted.path && reel_object_name(symbols, object, REEL_KERNEL_NAME, REEL_KERNEL_NAME);
}

bool reel_kernel_load(struct reel_symbols *symbols, struct reel_object *object, const struct reel_sighting *sighting)
{
	const char *path = sighting->mapping->image->path;
	struct kernel kernel = describe_kernel(sighting);
	object->kind = reel_path_is_kernel(path) ? REEL_OBJECT_KERNEL : REEL_OBJECT_MODULE;
	if (!(reel_path_is_kernel(path) ? name_core(symbols, object, &kernel) : name_module(symbols, object, path)))
		return false;
	object->kallsyms_key = (struct reel_kallsyms_key){ reel_wanted_id(&kernel.wanted), kernel.address, false };
	if (is_identified_module(object))
		object->kallsyms_key =
			(struct reel_kallsyms_key){ object->wanted.identity.build_id, object->wanted.start, true };
	object->problem = kernel.address ? REEL_PROBLEM_MISSING : REEL_PROBLEM_HIDDEN;
	bool needs_dwarf = (symbols->options.inlines || symbols->options.source_lines) && !symbols->options.kallsyms;
	const struct reel_symtab *table = needs_dwarf ? table_from_elf(symbols, object, &kernel) : NULL;
	table = table ? table : table_from_lists(symbols, object, &kernel);
	table = table || needs_dwarf ? table : table_from_elf(symbols, object, &kernel);
	if (table)
		object->problem = REEL_PROBLEM_NONE;
	return !table || reel_object_use_table(object, table);
}
