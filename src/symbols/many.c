/* A lookup is a chain of loads that each wait for the last. Taking every step for all samples lets the waits overlap.
 */
#include "symbols/many.h"

#include "symbols/places.h"

struct lookup {
	const struct reel_object *object; // NULL if the sample takes the ordinary way.
	uint64_t address;
};

static void prefetch_spaces(const struct reel_resolver *resolver, const struct reel_record *records, size_t count)
{
	for (size_t i = 0; i < count; i++) {
		const struct reel_space *space = &resolver->spaces[reel_sample_tid(&records[i]) % REEL_CACHED_SPACES];
		__builtin_prefetch(space);
		__builtin_prefetch(&space->comm);
	}
}

static void find_objects(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			 const struct reel_record *records, size_t count, const char **comms, struct lookup *lookups)
{
	struct reel_space *thread = reel_thread_space(resolver, tasks, records);
	for (size_t i = 0; i < count; i++) {
		const struct reel_record *record = &records[i];
		uint64_t ids = (uint64_t)reel_sample_tid(record) << 32 | reel_sample_pid(record),
			 ip = reel_sample_ip(record);
		unsigned cpumode = reel_record_misc(record) & REEL_MISC_CPUMODE;
		if (ids != thread->ids || record->key.time - thread->after - 1 >= thread->span)
			thread = reel_thread_space(resolver, tasks, record);
		comms[i] = thread->comm;
		struct reel_space *space = thread;
		if (cpumode == PERF_RECORD_MISC_KERNEL) {
			space = reel_kernel_space(resolver, tasks, record);
		} else if (REEL_UNLIKELY(cpumode != PERF_RECORD_MISC_USER)) {
			lookups[i].object = NULL;
			continue;
		}
		const struct reel_place *place = reel_space_find(resolver, space, record, ip);
		lookups[i] = (struct lookup){ place->object, ip + place->stretch.bias };
	}
}

size_t reel_resolve_many(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			 const struct reel_record *records, size_t count, struct reel_resolved *resolved)
{
	struct lookup lookups[REEL_MANY];
	count = REEL_MIN(count, REEL_MANY);
	for (size_t i = 1; i < count; i++)
		if (REEL_UNLIKELY(records[i].event->input != records[0].event->input))
			count = i;
	prefetch_spaces(resolver, records, count);
	find_objects(resolver, tasks, records, count, resolved->comms, lookups);
	for (size_t i = 0; i < count; i++) {
		const struct reel_object *object = lookups[i].object;
		resolved->functions[i] =
			object ? __atomic_load_n(
					 &object->functions[reel_symtab_find(&object->index, lookups[i].address)],
					 __ATOMIC_ACQUIRE) :
				 NULL;
	}
	// A function that is met for the first time, or whose name depends on the time, is not in the table.
	for (size_t i = 0; i < count; i++)
		if (REEL_UNLIKELY(!resolved->functions[i]))
			resolved->functions[i] =
				reel_resolver_function(resolver, tasks, &records[i], &resolved->comms[i]);
	return count;
}
