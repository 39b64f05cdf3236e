#include "symbols/registry.h"

#include "symbols/binary_load.h"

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

void reel_register_release(struct reel_register *set)
{
	reel_intern_release(&set->keys);
	reel_vec_release(&set->values);
}

void reel_symbols_fail(struct reel_symbols *symbols)
{
	__atomic_store_n(&symbols->failed, true, __ATOMIC_RELAXED);
}

/** Unlocks and returns `result`. A NULL result means that memory ran out. */
static void *unlock_with(struct reel_symbols *symbols, void *result)
{
	pthread_mutex_unlock(&symbols->lock);
	if (!result)
		reel_symbols_fail(symbols);
	return result;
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

static const struct reel_function *find_function(struct reel_symbols *symbols, const struct reel_dso *dso,
						 bool is_kernel, bool is_scripted, const char *name, size_t length)
{
	REEL_LOCAL(reel_buffer) key = { 0 };
	reel_buffer_u32(&key, dso->number);
	reel_buffer_char(&key, (char)(is_scripted << 2 | is_kernel << 1 | !name));
	size_t prefix = key.size;
	reel_buffer_add(&key, name ? name : REEL_UNKNOWN_NAME, name ? length : strlen(REEL_UNKNOWN_NAME));
	pthread_mutex_lock(&symbols->lock);
	void **slot = key.failed ? NULL : reel_register_slot(&symbols->functions, key.data, key.size);
	if (slot && !*slot) {
		uint32_t number = slot - symbols->functions.values.items;
		struct reel_function function = { number,
						  name,
						  is_kernel,
						  is_scripted,
						  reel_intern_text(&symbols->functions.keys, number) + prefix,
						  dso };
		*slot = reel_arena_copy(&symbols->arena, &function, sizeof function);
	}
	return unlock_with(symbols, slot ? *slot : NULL);
}

const struct reel_function *reel_symbols_function(struct reel_symbols *symbols, const struct reel_dso *dso,
						  bool is_kernel, const char *name, size_t length)
{
	return find_function(symbols, dso, is_kernel, false, name, length);
}

const struct reel_function *reel_symbols_script_function(struct reel_symbols *symbols, const struct reel_dso *dso,
							 const char *name)
{
	return find_function(symbols, dso, false, true, name, strlen(name));
}

static struct reel_shared_binary *share_binary(struct reel_symbols *symbols, const struct reel_build_id *id)
{
	pthread_mutex_lock(&symbols->lock);
	void **slot = reel_register_slot(&symbols->binaries, id->bytes, sizeof id->bytes);
	struct reel_shared_binary fresh = { .lock = PTHREAD_MUTEX_INITIALIZER };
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
	struct reel_shared_binary *shared = has_id || code ? share_binary(symbols, &id) : NULL;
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
