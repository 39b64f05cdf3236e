#include "symbols/sites.h"

#include "elf/demangle.h"
#include "symbols/sources.h"

static const struct reel_function *name_inlined(struct reel_symbols *symbols, struct reel_object *object,
						const char *mangled)
{
	if (!mangled)
		return object->unknown;
	union reel_value *known = reel_table_put(&object->inlined, (uintptr_t)mangled);
	if (known && known->pointer)
		return known->pointer;
	REEL_LOCAL(reel_buffer) name = { 0 };
	if (symbols->options.no_demangle)
		reel_buffer_text(&name, mangled);
	else
		reel_demangle(mangled, &name);
	const struct reel_function *function =
		reel_symbols_function(symbols, object->unknown->dso, reel_object_is_kernel(object),
				      reel_buffer_string(&name), name.failed ? 0 : name.size);
	if (known && function && !name.failed)
		return known->pointer = (void *)function;
	reel_symbols_fail(symbols);
	return object->unknown;
}

static struct reel_site *make_site(struct reel_symbols *symbols, struct reel_object *object, uint64_t address)
{
	struct reel_binary *binary = object->binary;
	if (!binary->sources && !(binary->sources = reel_sources_new(binary, symbols->options.source_lines))) {
		reel_symbols_fail(symbols);
		return NULL;
	}
	struct reel_source_level found[REEL_MAX_SOURCE_LEVELS];
	size_t count = 0;
	if (!reel_sources_find(binary->sources, address, symbols->options.inlines, symbols->options.source_lines, found,
			       &count))
		reel_symbols_fail(symbols);
	if (!count || (count == 1 && !found[0].file))
		return NULL;
	struct reel_site *site = reel_arena_alloc(&object->arena, sizeof *site + count * sizeof *site->levels);
	if (!site) {
		reel_symbols_fail(symbols);
		return NULL;
	}
	site->count = count;
	for (size_t i = 0; i < count; i++) {
		const struct reel_function *inlined =
			i + 1 < count ? name_inlined(symbols, object, found[i].name) : NULL;
		site->levels[i] = (struct reel_site_level){ inlined, found[i].file, found[i].line };
	}
	return site;
}

const struct reel_site *reel_site_find(struct reel_symbols *symbols, struct reel_object *object, uint64_t address)
{
	pthread_mutex_lock(&object->binary->lock);
	const union reel_value *known = reel_table_find(&object->sites, address);
	struct reel_site *site = known ? known->pointer : make_site(symbols, object, address);
	union reel_value *slot = known ? NULL : reel_table_put(&object->sites, address);
	if (slot)
		slot->pointer = site;
	pthread_mutex_unlock(&object->binary->lock);
	return site;
}
