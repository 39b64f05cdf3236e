#include "symbols/object.h"

struct reel_object *reel_object_new(void)
{
	struct reel_object *object = malloc(sizeof *object);
	if (!object)
		return NULL;
	*object = (struct reel_object){ .loading = PTHREAD_MUTEX_INITIALIZER };
	if (reel_object_use_table(object, reel_symtab_empty()))
		return object;
	free(object);
	return NULL;
}

void reel_object_free(struct reel_object *object)
{
	if (!object)
		return;
	if (object->jit)
		reel_jit_release(object->jit);
	free(object->jit);
	free(object->functions);
	free(object->numbers);
	free((char *)object->wanted.path);
	reel_table_release(&object->sites);
	reel_table_release(&object->inlined);
	reel_arena_release(&object->arena);
	pthread_mutex_destroy(&object->loading);
	free(object);
}

bool reel_object_name(struct reel_symbols *symbols, struct reel_object *object, const char *name, const char *path)
{
	const struct reel_dso *dso = reel_symbols_dso(symbols, name, path);
	object->unknown = dso ? reel_symbols_function(symbols, dso, reel_object_is_kernel(object), NULL, 0) : NULL;
	return object->unknown;
}

bool reel_object_use_table(struct reel_object *object, const struct reel_symtab *table)
{
	const struct reel_function **functions = calloc(table->owners.count, sizeof *functions);
	uint32_t *numbers = calloc(table->owners.count, sizeof *numbers);
	if (!functions || !numbers) {
		free(functions);
		free(numbers);
		return false;
	}
	free(object->functions);
	free(object->numbers);
	object->numbers = numbers;
	object->functions = functions;
	object->table = table;
	object->index = table->index;
	return true;
}

/* Naming. Threads that race to fill in a function store the same pointer. */

static const struct reel_function *unnamed(struct reel_object *object)
{
	if (!__atomic_load_n(&object->had_unknown, __ATOMIC_RELAXED))
		__atomic_store_n(&object->had_unknown, true, __ATOMIC_RELAXED);
	return object->unknown;
}

static const struct reel_function *name_jit_code(struct reel_symbols *symbols, struct reel_object *object,
						 uint64_t address, uint64_t time, uint64_t *origin)
{
	bool is_ambiguous;
	struct reel_jit_code *code = reel_jit_find(object->jit, address, time, &is_ambiguous);
	if (is_ambiguous)
		__atomic_store_n(&object->had_ambiguous, true, __ATOMIC_RELAXED);
	if (!code)
		return unnamed(object);
	const struct reel_function *function = __atomic_load_n(&code->function, __ATOMIC_ACQUIRE);
	if (!function) {
		function = reel_symbols_function(symbols, object->unknown->dso, false, code->name, code->name_length);
		__atomic_store_n(&code->function, function, __ATOMIC_RELEASE);
	}
	*origin = code->start;
	return function ? function : object->unknown;
}

static const struct reel_function *name_owner(struct reel_symbols *symbols, struct reel_object *object, uint32_t owner)
{
	if (owner == REEL_NO_SYMBOL)
		return unnamed(object);
	REEL_LOCAL(reel_buffer) name = { 0 };
	reel_symtab_name(object->table, owner, !symbols->options.no_demangle, &name);
	const struct reel_function *function =
		name.failed ? NULL :
			      reel_symbols_function(symbols, object->unknown->dso, reel_object_is_kernel(object),
						    reel_buffer_string(&name), name.size);
	if (!function)
		reel_symbols_fail(symbols);
	return function ? function : object->unknown;
}

const struct reel_function *reel_object_function(struct reel_symbols *symbols, struct reel_object *object,
						 uint64_t address, uint64_t time, uint64_t *origin)
{
	if (object->jit)
		return name_jit_code(symbols, object, address, time, origin);
	size_t range = reel_symtab_find(&object->index, address);
	const struct reel_function *function = __atomic_load_n(&object->functions[range], __ATOMIC_ACQUIRE);
	if (!function) {
		function = name_owner(symbols, object, object->table->owners.items[range]);
		__atomic_store_n(&object->functions[range], function, __ATOMIC_RELEASE);
		__atomic_store_n(&object->numbers[range], function->number + 1, __ATOMIC_RELAXED);
	}
	*origin = object->table->origins.items[range];
	return function;
}
