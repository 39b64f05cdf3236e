/* Inside struct reel_resolver: the caches that lead from a sample and an address to an object. */
#pragma once

#include "format/sample.h"
#include "symbols/object.h"
#include "symbols/stack_walk.h"

/** The part of a mapping that has one bias. A zeroed range holds no address. */
struct reel_mapped_range {
	struct reel_address_range stretch;
	struct reel_object *object;	    // Borrowed.
	const struct reel_mapping *mapping; // Borrowed; NULL outside any map.
};

/** A thread, or the kernel, for as long as its name and maps stay the same. A zeroed space fits no sample. */
struct reel_space {
	uint64_t ids; // tid and pid.
	const struct reel_tasks *tasks;
	uint64_t version;		// Of the tasks.
	uint64_t after, span;		// It holds at the times t with t - after - 1 < span, whatever their position.
	struct reel_mapped_range place; // The latest.
	const char *comm;		// Borrowed.
	const struct reel_maps *maps;	// Borrowed.
	struct reel_key from, until;
};

struct reel_cached_range {
	const struct reel_maps *maps; // Borrowed.
	uint64_t version;
	uint32_t pid;
	struct reel_mapped_range place;
};

struct reel_cached_object {
	const struct reel_image *image; // Borrowed.
	uint64_t version;
	struct reel_object *object; // Borrowed.
};

struct reel_cached_site {
	const struct reel_object *object; // Borrowed.
	uint64_t address;
	const struct reel_site *site; // Borrowed; or NULL.
};

/** How to unwind from an address in one address space. */
struct reel_cached_step {
	uint64_t ip;
	const struct reel_maps *maps; // Borrowed.
	uint64_t version;
	const struct reel_cfi_rule *rule; // Borrowed; or NULL.
	/* For a simple step: where the frame is, and from there the saved registers, or 0 if they keep their values. */
	uint16_t frame_words;
	int16_t return_offset, pointer_offset;
	uint8_t kind;
	bool is_from_pointer : 1, is_handwritten : 1;
	bool is_simple : 1; // The stack pointer, the frame pointer and the return address are all that it takes.
};

/* All caches are direct-mapped. They start as untouched zero pages, so a small recording pays for little of them. */
#define REEL_CACHED_SPACES 16384
#define REEL_CACHED_PLACES 16384
#define REEL_CACHED_OBJECTS 1024
#define REEL_CACHED_STEPS 16384
#define REEL_CACHED_SITES 16384

struct reel_resolver {
	struct reel_symbols *symbols;	// Borrowed.
	const struct reel_tasks *tasks; // Borrowed; of the latest sample.
	const uint64_t *version;	// Borrowed from those tasks.
	struct reel_space kernel;
	struct reel_task task;
	const struct reel_space *task_space;  // Which `task` describes; or NULL.
	const struct reel_meta *unwound_meta; // Borrowed; the latest, and its architecture or NULL.
	const struct reel_architecture *architecture;
	REEL_VEC(struct reel_frame) frames;
	REEL_VEC(uint64_t) chain; // Of the latest unwinding.
	struct reel_space spaces[REEL_CACHED_SPACES];
	struct reel_cached_range places[REEL_CACHED_PLACES];
	struct reel_cached_object objects[REEL_CACHED_OBJECTS];
	struct reel_cached_step steps[REEL_CACHED_STEPS];
	struct reel_cached_site sites[REEL_CACHED_SITES];
};

/** For an empty cache that is about to be used all over. Reading a fresh page and then writing it would cost two
 * faults. */
void reel_cache_populate(void *cache, size_t size);

void reel_space_refresh(struct reel_resolver *resolver, struct reel_space *space, const struct reel_tasks *tasks,
			const struct reel_record *record, uint64_t ids);
void reel_space_move(struct reel_resolver *resolver, struct reel_space *space, const struct reel_record *record,
		     uint64_t ip);

REEL_INLINE struct reel_space *reel_space_check(struct reel_resolver *resolver, struct reel_space *space,
						const struct reel_tasks *tasks, const struct reel_record *record,
						uint64_t ids)
{
	if (REEL_UNLIKELY(space->ids != ids || space->tasks != tasks || resolver->tasks != tasks ||
			  space->version != *resolver->version || record->key.time - space->after - 1 >= space->span))
		reel_space_refresh(resolver, space, tasks, record, ids);
	return space;
}

REEL_INLINE struct reel_space *reel_thread_space(struct reel_resolver *resolver, const struct reel_tasks *tasks,
						 const struct reel_record *record)
{
	uint32_t tid = reel_sample_tid(record);
	// Tids that are in use together are mostly close, so their low bits collide less than a hash would.
	return reel_space_check(resolver, &resolver->spaces[tid % REEL_CACHED_SPACES], tasks, record,
				(uint64_t)tid << 32 | reel_sample_pid(record));
}

REEL_INLINE struct reel_space *reel_kernel_space(struct reel_resolver *resolver, const struct reel_tasks *tasks,
						 const struct reel_record *record)
{
	return reel_space_check(resolver, &resolver->kernel, tasks, record, 0);
}

/** Valid until the space's next lookup. */
REEL_INLINE const struct reel_mapped_range *reel_space_find(struct reel_resolver *resolver, struct reel_space *space,
							    const struct reel_record *record, uint64_t ip)
{
	if (REEL_UNLIKELY(ip - space->place.stretch.start >= space->place.stretch.size))
		reel_space_move(resolver, space, record, ip);
	return &space->place;
}
