#include "symbols/resolver_cache.h"

#include "format/callchain.h"
#include "symbols/object_load.h"

// The cache of mapped ranges is keyed by the 1 MiB block that an address lies in. Each set holds two entries.
#define WINDOW_BITS 20
#define WAYS 2

void reel_cache_populate(void *cache, size_t size)
{
	enum { SMALLEST_PAGE = 4096 };
	for (size_t at = 0; at < size; at += SMALLEST_PAGE)
		((volatile char *)cache)[at] = 0;
}

void reel_space_refresh(struct reel_resolver *resolver, struct reel_space *space, const struct reel_tasks *tasks,
			const struct reel_record *record, uint64_t ids)
{
	if (resolver->tasks != tasks) {
		resolver->tasks = tasks;
		resolver->version = reel_tasks_version(tasks);
	}
	bool is_current = space->tasks == tasks && space->version == *resolver->version;
	if (is_current && space->ids == ids && !reel_key_before(record->key, space->from) &&
	    reel_key_before(record->key, space->until))
		return;
	if (resolver->task_space == space)
		resolver->task_space = NULL;
	struct reel_task task = { 0 };
	if (space == &resolver->kernel)
		task.maps = reel_tasks_kernel(tasks, record->key, &task.from, &task.until);
	else
		reel_tasks_find(tasks, (uint32_t)ids, ids >> 32, record->key, &task);
	bool keeps_place = is_current && space->maps == task.maps && (uint32_t)space->ids == (uint32_t)ids;
	*space = (struct reel_space){
		.ids = ids,
		.tasks = tasks,
		.version = *resolver->version,
		.after = task.from.time,
		.span = reel_sub_saturating(task.until.time - task.from.time, 1),
		.place = keeps_place ? space->place : (struct reel_mapped_range){ .object = NULL },
		.comm = task.comm,
		.maps = task.maps,
		.from = task.from,
		.until = task.until,
	};
}

static struct reel_object *find_object(struct reel_resolver *resolver, const struct reel_space *space,
				       const struct reel_record *record, const struct reel_mapping *mapping)
{
	struct reel_cached_object *cached =
		&resolver->objects[reel_hash_word((uintptr_t)mapping->image) % REEL_CACHED_OBJECTS];
	if (cached->image == mapping->image && cached->version == space->version &&
	    !(mapping->misc & REEL_MISC_MMAP_DATA))
		return cached->object;
	struct reel_sighting sighting = { record->event->meta, space->tasks, record->key, (uint32_t)space->ids,
					  mapping };
	struct reel_object *object = reel_symbols_object(resolver->symbols, &sighting);
	// The other kinds also depend on the process or on the mapping.
	if (object && object->kind == REEL_OBJECT_FILE && !(mapping->misc & REEL_MISC_MMAP_DATA) &&
	    mapping->image->path[0] == '/')
		*cached = (struct reel_cached_object){ mapping->image, space->version, object };
	return object;
}

static struct reel_mapped_range find_place(struct reel_resolver *resolver, const struct reel_space *space,
					   const struct reel_record *record, uint64_t ip)
{
	// Like any return address, the mark may be looked up one byte earlier.
	if (REEL_TRUNCATED_FRAME - ip <= 1)
		return (struct reel_mapped_range){ { ip, 1, -REEL_TRUNCATED_FRAME },
						   resolver->symbols->truncated,
						   NULL };
	struct reel_object *nowhere = resolver->symbols->nowhere[space == &resolver->kernel];
	const struct reel_mapping *mapping = reel_maps_find(space->maps, ip);
	struct reel_object *object = mapping ? find_object(resolver, space, record, mapping) : NULL;
	if (!object)
		return (struct reel_mapped_range){ { ip, 1, 0 }, nowhere, mapping };
	struct reel_mapped_range place = { { mapping->start, mapping->end - mapping->start, object->bias },
					   object,
					   mapping };
	if (object->kind == REEL_OBJECT_KSYMBOL || object->kind == REEL_OBJECT_SCRIPT)
		place.stretch.bias = -mapping->start;
	if (object->kind != REEL_OBJECT_FILE || !object->binary)
		return place;
	struct reel_mapping view = *mapping;
	if (object->ignores_offset)
		view.offset = 0;
	if (!reel_binary_stretch(object->binary, &view, ip, &place.stretch))
		place.stretch =
			(struct reel_address_range){ ip, 1, UINT64_MAX - ip }; // No symbol has the last address.
	return place;
}

void reel_space_move(struct reel_resolver *resolver, struct reel_space *space, const struct reel_record *record,
		     uint64_t ip)
{
	uint32_t pid = (uint32_t)space->ids;
	size_t home = reel_hash_word((uintptr_t)space->maps + (ip >> WINDOW_BITS) + ((uint64_t)pid << 40));
	struct reel_cached_range *set = &resolver->places[home % (REEL_CACHED_PLACES / WAYS) * WAYS];
	for (const struct reel_cached_range *cached = set; cached < set + WAYS; cached++) {
		if (ip - cached->place.stretch.start < cached->place.stretch.size && cached->maps == space->maps &&
		    cached->pid == pid && cached->version == space->version) {
			space->place = cached->place;
			return;
		}
	}
	space->place = find_place(resolver, space, record, ip);
	if (!space->place.mapping)
		return;
	memmove(set + 1, set, (WAYS - 1) * sizeof *set);
	*set = (struct reel_cached_range){ space->maps, space->version, pid, space->place };
}
