#include "capture/plan_stacks.h"

#define DWARF_BYTES 8192 // As in perf.
/** The kernel copies only up to the end of a stack, but takes the whole size in the ring. A record has under 64 KiB. */
#define LARGE_COPY REEL_KIB(60)
#define SMALL_COPY REEL_KIB(32)
#define MAX_RATE_FOR_LARGE_COPIES 4000

/* The registers that unwinding may need, as bits in the kernel's numbering for each architecture. */
#if defined(__x86_64__)
#define UNWIND_REGISTERS UINT64_C(0xff0fff) // All but the four segment registers that cannot be sampled.
#elif defined(__i386__) || defined(__arm__)
#define UNWIND_REGISTERS UINT64_C(0xffff)
#elif defined(__aarch64__)
#define UNWIND_REGISTERS ((UINT64_C(1) << 33) - 1)
#elif defined(__powerpc__)
#define UNWIND_REGISTERS ((UINT64_C(1) << 39) - 1)
#elif defined(__riscv) || defined(__loongarch__)
#define UNWIND_REGISTERS UINT64_C(0xffffffff)
#elif defined(__s390x__)
#define UNWIND_REGISTERS ((UINT64_C(1) << 34) - 1)
#else
#define UNWIND_REGISTERS 0
#endif

/* The architectures of symbols/architecture.h. */
#if defined(__x86_64__) || defined(__aarch64__)
#define CAN_UNWIND true
#else
#define CAN_UNWIND false
#endif

uint64_t reel_attr_sample_rate(const struct reel_attr *attr)
{
	if (reel_attr_has(attr, REEL_ATTR_FREQ))
		return attr->sample_period;
	bool is_timer = attr->type == PERF_TYPE_SOFTWARE &&
			(attr->config == PERF_COUNT_SW_CPU_CLOCK || attr->config == PERF_COUNT_SW_TASK_CLOCK);
	return is_timer && attr->sample_period ? REEL_MAX(REEL_SECONDS(1) / attr->sample_period, 1) : 0;
}

static void take_copies(struct reel_attr *attr, uint32_t size)
{
	uint64_t rate = reel_attr_sample_rate(attr);
	attr->sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
	attr->sample_regs_user |= UNWIND_REGISTERS;
	attr->sample_stack_user = reel_align8(size)				    ?:
					  rate && rate <= MAX_RATE_FOR_LARGE_COPIES ? LARGE_COPY :
										      SMALL_COPY;
}

static struct reel_error *plan_dwarf(struct reel_spec *spec, bool is_for_others)
{
	if (!UNWIND_REGISTERS)
		return reel_error_new(REEL_ERR_UNSUPPORTED,
				      "dwarf call graphs are not available on this architecture; use fp");
	// Unless the user names a size, the recorder cuts each copy to perf's usual size or to what its frames take.
	spec->is_unwound = CAN_UNWIND && !spec->stacks.size && !is_for_others;
	take_copies(&spec->attr, spec->stacks.size ?: spec->is_unwound ? 0 : DWARF_BYTES);
	reel_attr_set(&spec->attr, REEL_ATTR_EXCLUDE_CALLCHAIN_USER, !spec->is_unwound);
	spec->stored_registers = spec->attr.sample_regs_user;
	return NULL;
}

struct reel_error *reel_stacks_plan(struct reel_spec *spec, struct reel_stack_options general, bool is_for_others)
{
	struct reel_stack_options *stacks = &spec->stacks;
	struct reel_attr *attr = &spec->attr;
	stacks->mode = stacks->mode ?: general.mode;
	stacks->size = stacks->size || stacks->mode != general.mode ? stacks->size : general.size;
	if (stacks->mode <= REEL_CALL_GRAPH_NONE)
		return NULL;
	attr->sample_type |= PERF_SAMPLE_CALLCHAIN;
	if (stacks->mode == REEL_CALL_GRAPH_DWARF)
		return plan_dwarf(spec, is_for_others);
	if (stacks->mode <= REEL_CALL_GRAPH_FP) {
		reel_attr_set(attr, REEL_ATTR_EXCLUDE_CALLCHAIN_USER, stacks->mode == REEL_CALL_GRAPH_KERNEL);
		attr->sample_max_stack = attr->sample_max_stack ?: stacks->size;
	} else if (CAN_UNWIND) {
		spec->is_unwound = true;
		spec->stored_registers = attr->sample_regs_user;
		take_copies(attr, stacks->size);
		// The stacks of tasks that are not recorded are not ours to read.
		attr->sample_stack_user = is_for_others ? 0 : attr->sample_stack_user;
	} else {
		spec->caveat =
			spec->caveat ?: "has stacks by frame pointers alone, as this architecture has no unwinder";
	}
	return NULL;
}

void reel_stacks_fit_ring(struct reel_spec *spec, size_t ring_size)
{
	size_t least = spec->stacks.mode == REEL_CALL_GRAPH_DWARF ? DWARF_BYTES : 0;
	if (spec->is_unwound && !spec->stacks.size)
		spec->attr.sample_stack_user =
			REEL_MIN(spec->attr.sample_stack_user, REEL_MAX(ring_size / REEL_LEAST_COPIES_IN_RING, least));
}

void reel_stacks_as_stored(const struct reel_spec *spec, struct reel_attr *attr)
{
	if (!spec->is_unwound)
		return;
	if (spec->stacks.mode == REEL_CALL_GRAPH_DWARF) {
		attr->sample_stack_user = DWARF_BYTES;
		reel_attr_set(attr, REEL_ATTR_EXCLUDE_CALLCHAIN_USER, true);
		return;
	}
	attr->sample_type &= ~(uint64_t)(PERF_SAMPLE_STACK_USER | (spec->stored_registers ? 0 : PERF_SAMPLE_REGS_USER));
	attr->sample_regs_user = spec->stored_registers;
	attr->sample_stack_user = 0;
}
