#include "symbols/resolver.h"

#include "base/name_list.h"
#include "symbols/resolver_cache.h"
#include "symbols/sites.h"
#include "symbols/unwind.h"

struct reel_resolver *reel_resolver_new(struct reel_symbols *symbols)
{
	struct reel_resolver *resolver = calloc(1, sizeof *resolver);
	if (!resolver)
		return NULL;
	resolver->symbols = symbols;
	if (symbols->options.inlines || symbols->options.source_lines)
		reel_cache_populate(resolver->sites, sizeof resolver->sites);
	return resolver;
}

void reel_resolver_free(struct reel_resolver *resolver)
{
	if (!resolver)
		return;
	reel_vec_release(&resolver->frames);
	reel_vec_release(&resolver->chain);
	free(resolver);
}

struct reel_error *reel_resolver_check(const struct reel_resolver *resolver)
{
	return __atomic_load_n(&resolver->symbols->failed, __ATOMIC_RELAXED) ? reel_error_nomem() : NULL;
}

const struct reel_task *reel_resolver_task(struct reel_resolver *resolver, const struct reel_tasks *tasks,
					   const struct reel_record *record)
{
	const struct reel_space *space = reel_thread_space(resolver, tasks, record);
	if (resolver->task_space != space)
		reel_tasks_find(tasks, reel_sample_pid(record), reel_sample_tid(record), record->key, &resolver->task);
	resolver->task_space = space;
	return &resolver->task;
}

/** NULL for a guest or a hypervisor, whose maps we do not have. */
REEL_INLINE struct reel_space *space_of(struct reel_resolver *resolver, const struct reel_tasks *tasks,
					const struct reel_record *record, unsigned cpumode)
{
	if (cpumode == PERF_RECORD_MISC_USER)
		return reel_thread_space(resolver, tasks, record);
	return cpumode == PERF_RECORD_MISC_KERNEL ? reel_kernel_space(resolver, tasks, record) : NULL;
}

static const struct reel_function *foreign_function(const struct reel_resolver *resolver, unsigned cpumode)
{
	bool is_kernel = cpumode == PERF_RECORD_MISC_GUEST_KERNEL || cpumode == PERF_RECORD_MISC_HYPERVISOR;
	return resolver->symbols->nowhere[is_kernel]->unknown;
}

REEL_INLINE const struct reel_function *function_at(struct reel_resolver *resolver,
						    const struct reel_mapped_range *place,
						    const struct reel_record *record, uint64_t ip, uint64_t *offset)
{
	struct reel_object *object = place->object;
	uint64_t address = ip + place->stretch.bias;
	size_t range = reel_symtab_find(&object->index, address);
	const struct reel_function *function = __atomic_load_n(&object->functions[range], __ATOMIC_ACQUIRE);
	if (REEL_LIKELY(function)) {
		if (offset)
			*offset = address - object->table->origins.items[range];
		return function;
	}
	uint64_t origin = 0;
	function = reel_object_function(resolver->symbols, object, address, record->key.time, &origin);
	if (offset)
		*offset = address - origin;
	return function;
}

const struct reel_function *reel_resolver_function(struct reel_resolver *resolver, const struct reel_tasks *tasks,
						   const struct reel_record *record, const char **comm)
{
	struct reel_space *space = reel_thread_space(resolver, tasks, record);
	*comm = space->comm;
	unsigned cpumode = reel_record_misc(record) & REEL_MISC_CPUMODE;
	if (cpumode == PERF_RECORD_MISC_KERNEL)
		space = reel_kernel_space(resolver, tasks, record);
	else if (REEL_UNLIKELY(cpumode != PERF_RECORD_MISC_USER))
		return foreign_function(resolver, cpumode);
	uint64_t ip = reel_sample_ip(record);
	return function_at(resolver, reel_space_find(resolver, space, record, ip), record, ip, NULL);
}

/** Gives the place, or NULL if there is no space. */
REEL_INLINE const struct reel_mapped_range *fill_frame(struct reel_resolver *resolver, struct reel_space *space,
						       const struct reel_record *record, unsigned cpumode, uint64_t ip,
						       struct reel_frame *frame)
{
	*frame = (struct reel_frame){ .ip = ip, .address = ip };
	if (REEL_UNLIKELY(!space)) {
		frame->function = foreign_function(resolver, cpumode);
		return NULL;
	}
	const struct reel_mapped_range *place = reel_space_find(resolver, space, record, ip);
	uint64_t offset;
	frame->function = function_at(resolver, place, record, ip, &offset);
	frame->offset = frame->function->is_known ? offset : 0;
	frame->mapping = place->mapping;
	if (place->object->kind == REEL_OBJECT_FILE)
		frame->address =
			ip - place->mapping->start + (place->object->ignores_offset ? 0 : place->mapping->offset);
	return place;
}

static const struct reel_site *site_at(struct reel_resolver *resolver, const struct reel_mapped_range *place,
				       uint64_t ip)
{
	if (!place || !place->object->binary)
		return NULL;
	uint64_t address = ip + place->stretch.bias;
	struct reel_cached_site *cached =
		&resolver->sites[reel_hash_word(address + (uintptr_t)place->object) % REEL_CACHED_SITES];
	if (cached->object != place->object || cached->address != address)
		*cached = (struct reel_cached_site){ place->object, address,
						     reel_site_find(resolver->symbols, place->object, address) };
	return cached->site;
}

void reel_resolver_frame(struct reel_resolver *resolver, const struct reel_tasks *tasks,
			 const struct reel_record *record, unsigned cpumode, uint64_t ip, struct reel_frame *frame)
{
	const struct reel_mapped_range *place =
		fill_frame(resolver, space_of(resolver, tasks, record, cpumode), record, cpumode, ip, frame);
	const struct reel_site *site = resolver->symbols->options.source_lines ? site_at(resolver, place, ip) : NULL;
	if (site) {
		frame->file = site->levels[0].file;
		frame->line = site->levels[0].line;
	}
}

/** Gives the last frame its line, and puts the frames that were inlined into it ahead of it. */
static bool expand_frame(struct reel_resolver *resolver, const struct reel_site *site, size_t frames_to_come)
{
	if (!reel_vec_reserve(&resolver->frames, resolver->frames.count + site->count + frames_to_come))
		return false;
	struct reel_frame physical = resolver->frames.items[--resolver->frames.count];
	for (const struct reel_site_level *level = site->levels; level < site->levels + site->count; level++) {
		struct reel_frame *frame = &resolver->frames.items[resolver->frames.count++];
		*frame = physical;
		frame->function = level->inlined ? level->inlined : physical.function;
		frame->is_inlined = level->inlined;
		frame->file = level->file;
		frame->line = level->line;
	}
	return true;
}

static unsigned cpumode_of(uint64_t marker)
{
	switch (marker) {
	case PERF_CONTEXT_KERNEL:
		return PERF_RECORD_MISC_KERNEL;
	case PERF_CONTEXT_USER:
	case REEL_CONTEXT_USER_DEFERRED:
		return PERF_RECORD_MISC_USER;
	case PERF_CONTEXT_HV:
		return PERF_RECORD_MISC_HYPERVISOR;
	case PERF_CONTEXT_GUEST_KERNEL:
		return PERF_RECORD_MISC_GUEST_KERNEL;
	default:
		return PERF_RECORD_MISC_CPUMODE_UNKNOWN;
	}
}

/** Code to which a signal handler returns. */
static bool returns_from_signal(const struct reel_function *function)
{
	static const char *const names[] = { "__restore_rt", "__restore", "__kernel_rt_sigreturn", "__kernel_sigreturn",
					     "__vdso_rt_sigreturn" };
	return reel_is_one_of(function->name, names) || reel_starts_with(function->name, "runtime.sigreturn");
}

/** Code that is returned to at its first byte, because its address was put on the stack and no call led there. */
static bool is_trampoline(const struct reel_function *function)
{
	static const char *const names[] = { "__start_context",		"__startcontext",
					     "ret_from_fork",		"ret_from_fork_asm",
					     "arch_rethook_trampoline", "__kretprobe_trampoline",
					     "kretprobe_trampoline",	"return_to_handler" };
	return reel_is_one_of(function->name, names) || returns_from_signal(function);
}

/** Whether the frame after this function's was interrupted, so that its address follows no call. */
static bool interrupts_caller(const struct reel_function *function)
{
	return function->is_kernel ?
		       reel_starts_with(function->name, "asm_") || reel_starts_with(function->name, "el1h_64_") :
		       returns_from_signal(function) || reel_starts_with(function->name, "runtime.asyncPreempt");
}

/**
 * For a return address that is the first byte of a function or in none: the call before it can be the last instruction
 * of another. A chain whose addresses were moved back into their calls already misses a trampoline by one byte.
 */
static const struct reel_mapped_range *name_caller(struct reel_resolver *resolver, struct reel_space *space,
						   const struct reel_record *record, unsigned cpumode,
						   bool is_moved_back, struct reel_frame *frame)
{
	uint64_t ip = frame->ip;
	struct reel_frame other;
	if (!frame->function->is_known && frame->mapping && frame->mapping->end - ip > 1) {
		fill_frame(resolver, space, record, cpumode, ip + 1, &other);
		if (other.function->is_known && !other.offset && is_trampoline(other.function))
			frame->function = other.function;
	}
	if (is_moved_back ||
	    (frame->function->is_known && (is_trampoline(frame->function) || interrupts_caller(frame[-1].function))))
		return reel_space_find(resolver, space, record, ip);
	const struct reel_mapped_range *place = fill_frame(resolver, space, record, cpumode, ip - 1, frame);
	frame->ip++;
	frame->address++;
	frame->offset += frame->function->is_known;
	return place;
}

/** With `is_unwound`, the user part's return addresses have been moved back into their calls already. */
static bool add_frames(struct reel_resolver *resolver, const struct reel_tasks *tasks, const struct reel_record *record,
		       struct reel_words chain, bool is_unwound)
{
	bool wants_sites = resolver->symbols->options.inlines || resolver->symbols->options.source_lines;
	unsigned cpumode = reel_record_misc(record) & REEL_MISC_CPUMODE;
	struct reel_space *space = space_of(resolver, tasks, record, cpumode);
	if (!reel_vec_reserve(&resolver->frames, chain.count))
		return false;
	for (size_t i = 0, innermost = 0; i < chain.count; i++) {
		uint64_t ip = reel_words_at(chain, i);
		if (ip >= REEL_CONTEXT_FIRST) {
			cpumode = cpumode_of(ip);
			space = space_of(resolver, tasks, record, cpumode);
			innermost = i + 1;
			// If the user part never came, its cookie is still here.
			if (ip == REEL_CONTEXT_USER_DEFERRED && i + 2 == chain.count &&
			    !reel_maps_find(space->maps, reel_words_at(chain, i + 1)))
				break;
			continue;
		}
		struct reel_frame *frame = &resolver->frames.items[resolver->frames.count++];
		const struct reel_mapped_range *place = fill_frame(resolver, space, record, cpumode, ip, frame);
		if (REEL_UNLIKELY(place && place->object->kind == REEL_OBJECT_SCRIPT)) {
			frame->line = frame->offset;
			frame->file = frame->line ? frame->function->dso->path : NULL;
			frame->offset = 0;
			continue;
		}
		bool is_moved_back = is_unwound && cpumode == PERF_RECORD_MISC_USER;
		if (REEL_UNLIKELY(!frame->offset) && i != innermost && place && !place->object->problem &&
		    place->mapping)
			place = name_caller(resolver, space, record, cpumode, is_moved_back, frame);
		if (!wants_sites)
			continue;
		// A return address belongs to whatever follows the call, which can be another line or inlined function.
		bool is_return = i != innermost && !is_moved_back && frame->offset + !frame->function->is_known;
		const struct reel_site *site = site_at(resolver, place, ip - is_return);
		if (site && !expand_frame(resolver, site, chain.count - i))
			return false;
	}
	return true;
}

struct reel_stack reel_resolver_stack(struct reel_resolver *resolver, const struct reel_tasks *tasks,
				      const struct reel_record *record)
{
	struct reel_words chain = reel_sample_callchain(record);
	struct reel_sample sample;
	bool is_unwound = false;
	if (record->event->attr.sample_type & PERF_SAMPLE_REGS_USER && reel_sample_decode(record, &sample)) {
		reel_resolver_unwind(resolver, tasks, record, &sample);
		is_unwound = sample.callchain.data != chain.data && sample.user_stack.size;
		chain = sample.callchain;
	}
	resolver->frames.count = 0;
	bool has_room = add_frames(resolver, tasks, record, chain, is_unwound);
	uint64_t ip = reel_sample_ip(record);
	if (has_room && !resolver->frames.count && record->event->layout.ip)
		has_room = add_frames(resolver, tasks, record, (struct reel_words){ (const uint8_t *)&ip, 1, false },
				      false);
	if (!has_room)
		reel_symbols_fail(resolver->symbols);
	return (struct reel_stack){ resolver->frames.items, resolver->frames.count };
}
