#include "elf/probe_places.h"

#include <unistd.h>

#include "base/suggest.h"
#include "elf/function_walk.h"

/** The kernel takes the first writable map of the semaphore's page, and lld lets two segments share a page. */
static bool is_shadowed(const struct reel_elf *elf, uint64_t offset)
{
	uint64_t page = sysconf(_SC_PAGESIZE);
	REEL_EACH(segment, &elf->segments) {
		uint64_t end = segment->offset + segment->file_size;
		if (segment->is_writable && segment->file_size && end <= offset && (end - 1) / page == offset / page)
			return true;
	}
	return false;
}

struct reel_error *reel_probe_place_add(const struct reel_code *code, struct reel_probe_place place,
					struct reel_probe_places *places)
{
	struct reel_code_range range;
	REEL_TRY(reel_code_offset(code, place.address, true, &place.offset));
	if (place.semaphore)
		REEL_TRY(reel_code_offset(code, place.semaphore, false, &place.semaphore));
	places->semaphore_is_shadowed |= place.semaphore && is_shadowed(code->file, place.semaphore);
	if (code->is_go && reel_code_range_at(code, place.address, &range) && range.is_go)
		place.flags |= REEL_PLACE_GO;
	REEL_EACH(known, &places->list)
		if (known->offset == place.offset)
			return NULL;
	if (places->list.count == REEL_MAX_PROBE_PLACES)
		return reel_error_new(
			REEL_ERR_LIMIT,
			"it would be planted in more than %d places; name one function by its mangled name",
			REEL_MAX_PROBE_PLACES);
	REEL_TRY(reel_check_probe_address(code, place.address, true));
	REEL_TRY_ALLOC(reel_vec_push(&places->list, place));
	return NULL;
}

void reel_probe_places_release(struct reel_probe_places *places)
{
	reel_vec_release(&places->list);
	reel_table_release(&places->other_callers);
}

struct reel_error *reel_probe_not_found(const char *kind, const char *name, const struct reel_names *names,
					const char *advice)
{
	struct reel_suggestion suggestion = { .word = name };
	REEL_EACH(each, &names->names)
		reel_suggestion_offer(&suggestion, *each);
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "the file has no %s '%s'; did you mean '%s'?", kind, name,
				      suggestion.best);
	return reel_error_new(REEL_ERR_USAGE, "the file has no %s '%s'; %s", kind, name, advice);
}
