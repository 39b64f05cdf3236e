#include "symbols/stack_names.h"

#include <pthread.h>

#include "base/units.h"
#include "symbols/resolver.h"

struct names {
	struct reel_stack_namer namer;
	struct reel_symbol_options options;
	uint64_t lifetime;
	pthread_mutex_t lock;	      // Guards the rest.
	struct reel_symbols *symbols; // Owned; or NULL.
	uint64_t made_at;
	REEL_VEC(struct reel_resolver *) idle; // Owned.
	size_t busy;
};

static void forget_symbols(struct names *names)
{
	while (names->idle.count)
		reel_resolver_free(names->idle.items[--names->idle.count]);
	reel_symbols_free(REEL_TAKE(names->symbols));
}

/** NULL when memory runs out. */
static struct reel_resolver *take_resolver(struct names *names)
{
	pthread_mutex_lock(&names->lock);
	uint64_t now = names->lifetime ? reel_clock_now(CLOCK_MONOTONIC) : 0;
	if (!names->busy && now - names->made_at > names->lifetime)
		forget_symbols(names);
	if (!names->symbols) {
		reel_error_free(reel_symbols_new(&names->options, NULL, &names->symbols));
		names->made_at = now;
	}
	struct reel_resolver *resolver = names->idle.count ? names->idle.items[--names->idle.count] :
					 names->symbols	   ? reel_resolver_new(names->symbols) :
							     NULL;
	names->busy += resolver != NULL;
	pthread_mutex_unlock(&names->lock);
	return resolver;
}

static void return_resolver(struct names *names, struct reel_resolver *resolver)
{
	pthread_mutex_lock(&names->lock);
	names->busy--;
	if (!reel_vec_push(&names->idle, resolver))
		reel_resolver_free(resolver);
	pthread_mutex_unlock(&names->lock);
}

/** A symbol such as "memcpy@@GLIBC_2.14" also passes under its name alone. */
static bool passes(const char *name, reel_name_test_fn *test, const void *context)
{
	if (test(context, name))
		return true;
	const char *version = strstr(name, "@@");
	REEL_AUTO_FREE char *plain = version ? strndup(name, version - name) : NULL;
	return plain && test(context, plain);
}

static bool has(struct reel_stack_namer *namer, const struct reel_tasks *tasks, const struct reel_record *record,
		reel_name_test_fn *test, const void *context)
{
	struct names *names = REEL_CONTAINER(namer, struct names, namer);
	struct reel_resolver *resolver = take_resolver(names);
	if (!resolver)
		return false;
	struct reel_stack stack = reel_resolver_stack(resolver, tasks, record);
	bool is_found = false;
	for (size_t i = 0; i < stack.count && !is_found; i++)
		is_found = passes(stack.frames[i].function->name, test, context);
	return_resolver(names, resolver);
	return is_found;
}

struct reel_stack_namer *reel_stack_namer_new(const struct reel_symbol_options *options, uint64_t lifetime)
{
	struct names *names = malloc(sizeof *names);
	if (!names)
		return NULL;
	*names = (struct names){ { has }, *options, lifetime, .lock = PTHREAD_MUTEX_INITIALIZER };
	names->options.inlines = true;
	return &names->namer;
}

void reel_stack_namer_free(struct reel_stack_namer *namer)
{
	if (!namer)
		return;
	struct names *names = REEL_CONTAINER(namer, struct names, namer);
	forget_symbols(names);
	reel_vec_release(&names->idle);
	pthread_mutex_destroy(&names->lock);
	free(names);
}
