#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>

#include "os/io.h"
#include "symbols/files/debuginfod.h"
#include "symbols/registry.h"

#define UNKNOWN "[unknown]"

/** Lets other threads wait for a build that one of them is parsing. */
struct shared_binary {
	pthread_mutex_t lock;
	struct reel_binary *binary; // Owned; NULL until its files are found.
};

void **reel_register_slot(struct reel_register *set, const void *key, size_t size)
{
	if (!reel_vec_reserve(&set->values, set->values.count + 1))
		return NULL;
	uint32_t number = reel_intern_add(&set->keys, key, size);
	if (number == REEL_INTERN_NONE)
		return NULL;
	if (number == set->values.count)
		set->values.items[set->values.count++] = NULL;
	return &set->values.items[number];
}

static void release_register(struct reel_register *set)
{
	reel_intern_release(&set->keys);
	reel_vec_release(&set->values);
}

void reel_symbols_fail(struct reel_symbols *symbols)
{
	__atomic_store_n(&symbols->failed, true, __ATOMIC_RELAXED);
}

/** Ends a stretch under the lock that should have given `result`. */
static void *unlock_with(struct reel_symbols *symbols, void *result)
{
	pthread_mutex_unlock(&symbols->lock);
	if (!result)
		reel_symbols_fail(symbols);
	return result;
}

void *reel_symbols_copy(struct reel_symbols *symbols, const void *data, size_t size)
{
	pthread_mutex_lock(&symbols->lock);
	return unlock_with(symbols, reel_arena_copy(&symbols->arena, data, size));
}

const struct reel_dso *reel_symbols_dso(struct reel_symbols *symbols, const char *name, const char *path)
{
	REEL_LOCAL(reel_buffer) key = { 0 };
	reel_buffer_add(&key, name, strlen(name) + 1);
	reel_buffer_text(&key, path);
	pthread_mutex_lock(&symbols->lock);
	void **slot = key.failed ? NULL : reel_register_slot(&symbols->dsos, key.data, key.size);
	if (slot && !*slot) {
		uint32_t number = slot - symbols->dsos.values.items;
		const char *text = reel_intern_text(&symbols->dsos.keys, number);
		struct reel_dso dso = { number, text, text + strlen(name) + 1 };
		*slot = reel_arena_copy(&symbols->arena, &dso, sizeof dso);
	}
	return unlock_with(symbols, slot ? *slot : NULL);
}

const struct reel_function *reel_symbols_function(struct reel_symbols *symbols, const struct reel_dso *dso,
						  bool is_kernel, const char *name, size_t length)
{
	REEL_LOCAL(reel_buffer) key = { 0 };
	reel_buffer_u32(&key, dso->number);
	reel_buffer_char(&key, (char)(is_kernel << 1 | !name));
	size_t prefix = key.size;
	reel_buffer_add(&key, name ? name : UNKNOWN, name ? length : strlen(UNKNOWN));
	pthread_mutex_lock(&symbols->lock);
	void **slot = key.failed ? NULL : reel_register_slot(&symbols->functions, key.data, key.size);
	if (slot && !*slot) {
		uint32_t number = slot - symbols->functions.values.items;
		struct reel_function function = { number, name, is_kernel,
						  reel_intern_text(&symbols->functions.keys, number) + prefix, dso };
		*slot = reel_arena_copy(&symbols->arena, &function, sizeof function);
	}
	return unlock_with(symbols, slot ? *slot : NULL);
}

static struct shared_binary *share_binary(struct reel_symbols *symbols, const struct reel_build_id *id)
{
	pthread_mutex_lock(&symbols->lock);
	void **slot = reel_register_slot(&symbols->binaries, id->bytes, sizeof id->bytes);
	struct shared_binary fresh = { .lock = PTHREAD_MUTEX_INITIALIZER };
	if (slot && !*slot)
		*slot = reel_arena_copy(&symbols->arena, &fresh, sizeof fresh);
	return unlock_with(symbols, slot ? *slot : NULL);
}

struct reel_binary *reel_symbols_binary(struct reel_symbols *symbols, const struct reel_wanted *wanted,
					enum reel_problem *problem)
{
	// Without a build id, only the file itself can tell which build it is.
	bool has_id = wanted->identity.build_id.size;
	REEL_AUTO(reel_elf) code = has_id ? NULL : reel_find_code(&symbols->finder, wanted, problem);
	struct reel_build_id id = code && code->build_id.size ? code->build_id : reel_wanted_id(wanted);
	struct shared_binary *shared = has_id || code ? share_binary(symbols, &id) : NULL;
	if (!shared)
		return NULL;
	pthread_mutex_lock(&shared->lock);
	if (!shared->binary) {
		if (has_id)
			code = reel_find_code(&symbols->finder, wanted, problem);
		struct reel_elf *debug =
			code ? NULL : reel_find_debug(&symbols->finder, wanted, NULL, reel_elf_has_symtab);
		if ((code || debug) &&
		    !(shared->binary = reel_binary_new(&symbols->finder, wanted, REEL_TAKE(code), debug)))
			reel_symbols_fail(symbols);
	}
	struct reel_binary *binary = shared->binary;
	pthread_mutex_unlock(&shared->lock);
	return binary;
}

static struct reel_error *check_options(const struct reel_symbol_options *options)
{
	struct stat status;
	if (options->symfs && stat(options->symfs, &status))
		return reel_error_system(errno, "cannot use %s for --symfs", options->symfs);
	if (options->symfs && !S_ISDIR(status.st_mode))
		return reel_error_new(REEL_ERR_USAGE, "--symfs takes a directory, which %s is not", options->symfs);
	REEL_AUTO_CLOSE int fd = options->kallsyms ? reel_io_open_regular(AT_FDCWD, options->kallsyms) : -1;
	if (options->kallsyms && fd < 0)
		return reel_error_system(errno, "cannot read %s for --kallsyms", options->kallsyms);
	return NULL;
}

static bool make_nowhere(struct reel_symbols *symbols, bool is_kernel)
{
	struct reel_object *object = symbols->nowhere[is_kernel] = reel_object_new();
	const struct reel_dso *dso = object ? reel_symbols_dso(symbols, UNKNOWN, UNKNOWN) : NULL;
	return dso && (object->unknown = reel_symbols_function(symbols, dso, is_kernel, NULL, 0));
}

struct reel_error *reel_symbols_new(const struct reel_symbol_options *options, const struct reel_observer *observer,
				    struct reel_symbols **symbols)
{
	REEL_TRY(check_options(options));
	REEL_AUTO(reel_symbols) made = malloc(sizeof *made);
	REEL_TRY_ALLOC(made);
	*made = (struct reel_symbols){
		.options = *options,
		.observer = observer,
		.finder = { options->symfs, reel_cache_directory(options->buildid_dir) },
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.kernel_lock = PTHREAD_MUTEX_INITIALIZER,
	};
	if (options->debuginfod)
		REEL_TRY(reel_debuginfod_new(&made->finder.debuginfod));
	REEL_TRY_ALLOC(make_nowhere(made, false) && make_nowhere(made, true));
	*symbols = REEL_TAKE(made);
	return NULL;
}

void reel_symbols_free(struct reel_symbols *symbols)
{
	if (!symbols)
		return;
	REEL_EACH(object, &symbols->objects.values)
		reel_object_free(*object);
	REEL_EACH(shared, &symbols->binaries.values) {
		if (*shared)
			reel_binary_free(((struct shared_binary *)*shared)->binary);
	}
	REEL_EACH(list, &symbols->kallsyms.values) {
		if (*list)
			reel_kallsyms_release(*list);
		free(*list);
	}
	reel_object_free(symbols->nowhere[false]);
	reel_object_free(symbols->nowhere[true]);
	release_register(&symbols->dsos);
	release_register(&symbols->functions);
	release_register(&symbols->objects);
	release_register(&symbols->binaries);
	release_register(&symbols->kallsyms);
	reel_arena_release(&symbols->arena);
	reel_debuginfod_free(symbols->finder.debuginfod);
	free((char *)symbols->finder.cache);
	free(symbols);
}
