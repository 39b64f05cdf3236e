/* A lookup is a chain of loads that each wait for the last. Taking every step for all samples lets the waits overlap.
 */
#include "symbols/resolve_batch.h"

#include "symbols/resolver_cache.h"

struct lookup {
	const struct reel_object *object; // NULL if the sample takes the ordinary way.
	uint64_t address;
};

/* What the first step needs of each sample. */
struct subject {
	uint64_t ids, ip;
	unsigned cpumode;
};

/* Stops at a sample of another input, and gives how many came before. */
static size_t read_subjects(const struct reel_resolver *resolver, const struct reel_record *records, size_t count,
			    struct subject *subjects)
{
	const uint32_t input = records[0].event->input;
	for (size_t i = 0; i < count; i++) {
		const struct reel_record *record = &records[i];
		if (REEL_UNLIKELY(record->event->input != input))
			return i;
		uint32_t tid = reel_sample_tid(record);
		subjects[i] = (struct subject){ (uint64_t)tid << 32 | reel_sample_pid(record), reel_sample_ip(record),
						reel_record_misc(record) & REEL_MISC_CPUMODE };
		if (!i || subjects[i].ids != subjects[i - 1].ids) {
			const struct reel_space *space = &resolver->spaces[tid % REEL_CACHED_SPACES];
			__builtin_prefetch(space);
			__builtin_prefetch(&space->comm);
		}
	}
	return count;
}

static void find_objects(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			 const struct reel_record *records, const struct subject *subjects, size_t count,
			 const char **comms, struct lookup *lookups)
{
	struct reel_space *thread = reel_thread_space(resolver, tasks, records);
	for (size_t i = 0; i < count; i++) {
		const struct reel_record *record = &records[i];
		if (subjects[i].ids != thread->ids || record->key.time - thread->after - 1 >= thread->span)
			thread = reel_space_check(resolver,
						  &resolver->spaces[(subjects[i].ids >> 32) % REEL_CACHED_SPACES],
						  tasks, record, subjects[i].ids);
		comms[i] = thread->comm;
		struct reel_space *space = thread;
		if (subjects[i].cpumode == PERF_RECORD_MISC_KERNEL) {
			space = reel_kernel_space(resolver, tasks, record);
		} else if (REEL_UNLIKELY(subjects[i].cpumode != PERF_RECORD_MISC_USER)) {
			lookups[i].object = NULL;
			continue;
		}
		const struct reel_mapped_range *place = reel_space_find(resolver, space, record, subjects[i].ip);
		lookups[i] = (struct lookup){ place->object, subjects[i].ip + place->stretch.bias };
	}
}

size_t reel_resolve_batch(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			  const struct reel_record *records, size_t count, struct reel_resolved *resolved)
{
	struct lookup lookups[REEL_RESOLVE_BATCH];
	struct subject subjects[REEL_RESOLVE_BATCH];
	count = read_subjects(resolver, records, REEL_MIN(count, REEL_RESOLVE_BATCH), subjects);
	find_objects(resolver, tasks, records, subjects, count, resolved->comms, lookups);
	for (size_t i = 0; i < count; i++) {
		const struct reel_object *object = lookups[i].object;
		uint32_t known =
			object ? __atomic_load_n(&object->numbers[reel_symtab_find(&object->index, lookups[i].address)],
						 __ATOMIC_RELAXED) :
				 0;
		// A function that is met for the first time, or whose name depends on the time, is not in the table.
		resolved->functions[i] =
			REEL_LIKELY(known) ?
				known - 1 :
				reel_resolver_function(resolver, tasks, &records[i], &resolved->comms[i])->number;
	}
	return count;
}
