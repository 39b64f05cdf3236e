/* Describes a session's events and its machine for the file. */
#include <sys/utsname.h>
#include <unistd.h>

#include "capture/plan_stacks.h"
#include "capture/state.h"
#include "capture/tracepoints.h"
#include "format/features.h"
#include "format/tracing.h"

#define FLAG(name) (UINT64_C(1) << REEL_ATTR_##name)
#define RECORD_FLAGS                                                                                                   \
	(FLAG(MMAP) | FLAG(MMAP2) | FLAG(MMAP_DATA) | FLAG(COMM) | FLAG(COMM_EXEC) | FLAG(TASK) | FLAG(BUILD_ID) |     \
	 FLAG(KSYMBOL) | FLAG(CONTEXT_SWITCH))

static struct reel_attr stored_attr(const struct reel_capture *capture, const struct reel_spec *spec)
{
	struct reel_attr attr = spec->attr;
	attr.read_format &= ~(uint64_t)REEL_READ_FORMAT_LOST; // No record shows it, and perf before 6.0 would balk.
	reel_attr_set(&attr, REEL_ATTR_SAMPLE_ID_ALL, true);  // A drain adds the trailers that the kernel does not.
	reel_stacks_as_stored(spec, &attr);
	REEL_EACH(other, &capture->plan.specs.list)
		if (!capture->meta->events.count && (*other)->role != REEL_SPEC_EVENT)
			attr.flags |= (*other)->attr.flags & RECORD_FLAGS;
	return attr;
}

static struct reel_error *add_events(struct reel_capture *capture)
{
	struct reel_meta *meta = capture->meta;
	REEL_EACH(each, &capture->plan.specs.list) {
		struct reel_spec *spec = *each;
		if (spec->role != REEL_SPEC_EVENT || spec->left_out)
			continue;
		const struct reel_attr attr = stored_attr(capture, spec);
		struct reel_event *event;
		REEL_TRY(reel_meta_add_event(meta, &attr, spec->name, &event));
		REEL_TRY(reel_meta_add_id(meta, event, REEL_FIRST_EVENT_ID + event->index));
		spec->event = event;
	}
	return NULL;
}

static struct reel_error *assign_ids(struct reel_capture *capture)
{
	uint64_t unused = REEL_FIRST_EVENT_ID + capture->meta->events.count;
	REEL_EACH(ring, &capture->rings.list) {
		REEL_EACH(stream, &(*ring)->streams) {
			const struct reel_event *event = stream->spec->event;
			stream->stable_id = REEL_FIRST_EVENT_ID + (event ? event->index : 0);
			// A reader subtracts each counter's previous value, which it finds by the id.
			if (event && stream->spec->reads_counters)
				REEL_TRY(reel_meta_add_id(capture->meta, capture->meta->events.items[event->index],
							  stream->stable_id = unused++));
		}
	}
	return NULL;
}

static struct reel_error *find_task_fields(const struct reel_capture *capture)
{
	REEL_EACH(each, &capture->plan.specs.list) {
		struct reel_spec *spec = *each;
		if (!spec->task_field || !spec->event)
			continue;
		spec->field = spec->event->tracepoint ?
				      reel_tracepoint_field(spec->event->tracepoint, spec->task_field) :
				      NULL;
		if (!spec->field)
			return reel_error_new(REEL_ERR_USAGE, "%s has no field '%s' to name a task", spec->name,
					      spec->task_field);
	}
	return NULL;
}

/** Stores a body that starts with a count, which is known only at the end. */
static struct reel_error *set_counted(struct reel_meta *meta, unsigned feature, struct reel_buffer *body,
				      uint32_t count)
{
	REEL_TRY(reel_buffer_check(body));
	reel_store32(body->data, count, false);
	return count ? reel_meta_set_built(meta, feature, body) : NULL;
}

static struct reel_error *describe_groups(const struct reel_capture *capture)
{
	REEL_LOCAL(reel_buffer) body = { 0 };
	uint32_t count = 0;
	reel_buffer_u32(&body, 0);
	REEL_EACH(each, &capture->plan.specs.list) {
		const struct reel_spec *spec = *each;
		if (!spec->members)
			continue;
		reel_feature_put_string(&body, *spec->group ? spec->group : "{anon_group}");
		reel_buffer_u32(&body, spec->event->index);
		reel_buffer_u32(&body, spec->members + 1);
		count++;
	}
	return set_counted(capture->meta, REEL_FEATURE_GROUP_DESC, &body, count);
}

static struct reel_error *describe_pmus(const struct reel_machine *machine, struct reel_meta *meta)
{
	REEL_LOCAL(reel_names) pmus = { 0 };
	REEL_TRY_ALLOC(reel_pseudo_list(&pmus, machine->sysfs, REEL_PMU_FOLDER));
	REEL_LOCAL(reel_buffer) body = { 0 };
	uint32_t count = 0;
	reel_buffer_u32(&body, 0);
	REEL_EACH(pmu, &pmus.names) {
		int64_t type;
		if (!reel_pseudo_number(&type, machine->sysfs, REEL_PMU_FOLDER "/%s/type", *pmu))
			continue;
		reel_buffer_u32(&body, type);
		reel_feature_put_string(&body, *pmu);
		count++;
	}
	return set_counted(meta, REEL_FEATURE_PMU_MAPPINGS, &body, count);
}

static struct reel_error *describe_processor(struct reel_meta *meta)
{
	// Only the start is read: the kernel takes a moment for each CPU that it describes.
	char text[4096];
	REEL_AUTO_CLOSE int fd = open("/proc/cpuinfo", O_RDONLY | O_CLOEXEC);
	ssize_t size = fd < 0 ? -1 : read(fd, text, sizeof text - 1);
	text[REEL_MAX(size, 0)] = 0;
	static const char *const keys[] = { "model name", "Model Name", "cpu model", "cpu", "uarch" };
	for (size_t i = 0; i < REEL_COUNT(keys); i++) {
		const char *model = reel_pseudo_field(text, keys[i]);
		if (model) {
			text[model - text + strcspn(model, "\n")] = 0;
			return reel_meta_set_string(meta, REEL_FEATURE_CPUDESC, model);
		}
	}
	return NULL;
}

static struct reel_error *describe_host(const struct reel_machine *machine, struct reel_meta *meta)
{
	struct utsname names;
	uname(&names);
	REEL_TRY(reel_meta_set_string(meta, REEL_FEATURE_HOSTNAME, names.nodename));
	REEL_TRY(reel_meta_set_string(meta, REEL_FEATURE_OSRELEASE, names.release));
	REEL_TRY(reel_meta_set_string(meta, REEL_FEATURE_ARCH, names.machine));
	REEL_TRY(reel_meta_set_string(meta, REEL_FEATURE_VERSION, "perfreel " REEL_VERSION));
	REEL_TRY(reel_meta_set_cpus(meta, reel_vec_last(&machine->present.ranges)->last + 1,
				    reel_ranges_count(&machine->online)));
	REEL_TRY(describe_processor(meta));
	REEL_LOCAL(reel_buffer) body = { 0 };
	reel_buffer_u64(&body, (uint64_t)sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE) / REEL_KIB(1));
	REEL_TRY(reel_meta_set_built(meta, REEL_FEATURE_TOTAL_MEM, &body));
	const char *boot = reel_pseudo_text(&body, AT_FDCWD, "/proc/sys/kernel/random/boot_id");
	return boot ? reel_meta_set_string(meta, REEL_FEATURE_BOOT_ID, boot) : NULL;
}

static struct reel_error *describe_kernel_build(const struct reel_machine *machine, struct reel_meta *meta)
{
	struct reel_build_id_entry entry = { .cpumode = PERF_RECORD_MISC_KERNEL,
					     .pid = -1,
					     .path = "[kernel.kallsyms]" };
	if (!reel_machine_build_id(machine, "kernel/notes", &entry.id))
		return NULL;
	REEL_LOCAL(reel_buffer) body = { 0 };
	reel_build_id_entry_encode(&entry, 0, &body);
	return reel_meta_set_built(meta, REEL_FEATURE_BUILD_ID, &body);
}

static struct reel_error *describe_clock(const struct reel_capture *capture)
{
	if (capture->clock.is_estimated)
		return NULL;
	uint64_t before = reel_record_clock_now(&capture->clock), wall = reel_clock_now(CLOCK_REALTIME),
		 after = reel_record_clock_now(&capture->clock);
	return reel_meta_set_clock(capture->meta, &(struct reel_clock_reference){ capture->clock.id, wall,
										  before + (after - before) / 2 });
}

static struct reel_error *build_ring_meta(struct reel_capture *capture)
{
	REEL_EACH(each, &capture->plan.specs.list) {
		const struct reel_spec *spec = *each;
		if (!spec->event || !spec->is_unwound)
			continue;
		if (!capture->ring_meta)
			REEL_TRY(reel_meta_clone(capture->meta, &capture->ring_meta));
		struct reel_event *event = capture->ring_meta->events.items[spec->event->index];
		struct reel_attr attr = event->attr;
		attr.sample_type |= PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
		attr.sample_regs_user = spec->attr.sample_regs_user;
		attr.sample_stack_user = spec->attr.sample_stack_user;
		reel_attr_set(&attr, REEL_ATTR_EXCLUDE_CALLCHAIN_USER, false);
		reel_event_set_attr(event, &attr);
		capture->rings.has_stack_copies = true;
	}
	return NULL;
}

struct reel_error *reel_capture_build_meta(struct reel_capture *capture)
{
	REEL_TRY_ALLOC(capture->meta = reel_meta_new(false));
	REEL_TRY(add_events(capture));
	REEL_TRY(assign_ids(capture));
	REEL_TRY(reel_tracepoints_describe(capture->machine, &capture->plan.specs, capture->meta));
	REEL_TRY(find_task_fields(capture));
	REEL_TRY(describe_groups(capture));
	REEL_TRY(describe_pmus(capture->machine, capture->meta));
	REEL_TRY(describe_host(capture->machine, capture->meta));
	REEL_TRY(describe_kernel_build(capture->machine, capture->meta));
	REEL_TRY(describe_clock(capture));
	return build_ring_meta(capture);
}
