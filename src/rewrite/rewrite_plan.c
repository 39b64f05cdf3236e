/* The output's events and ids. Equal events of different inputs join, and all others stay apart. */
#include "rewrite/rewrite_plan.h"

#include "format/span_payload.h"
#include "format/tracing_union.h"
#include "rewrite/repair.h"

#define TRAILER_FIELDS                                                                                                 \
	(PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |               \
	 PERF_SAMPLE_IDENTIFIER)
/** The fields that a sample can be given without making anything up. */
#define ADDABLE_FIELDS (TRAILER_FIELDS | PERF_SAMPLE_PERIOD | PERF_SAMPLE_CALLCHAIN)

#define FLAG(name) (UINT64_C(1) << REEL_ATTR_##name)
#define COUNTING_FLAGS                                                                                                 \
	(FLAG(EXCLUDE_USER) | FLAG(EXCLUDE_KERNEL) | FLAG(EXCLUDE_HV) | FLAG(EXCLUDE_IDLE) | FLAG(EXCLUDE_HOST))
#define TRACKING_FLAGS                                                                                                 \
	(FLAG(MMAP) | FLAG(MMAP2) | FLAG(MMAP_DATA) | FLAG(COMM) | FLAG(COMM_EXEC) | FLAG(TASK) |                      \
	 FLAG(CONTEXT_SWITCH) | FLAG(NAMESPACES) | FLAG(KSYMBOL) | FLAG(BPF_EVENT) | FLAG(CGROUP) | FLAG(TEXT_POKE) |  \
	 FLAG(BUILD_ID))

struct planner {
	struct reel_rewrite_plan *plan;
	struct reel_tracing_union formats;
	REEL_VEC(size_t) last_user; // By the output's event: the last part that has it, plus 1.
	uint64_t tracking_flags;    // Of the events that are dropped.
};

static void planner_release(struct planner *planner)
{
	reel_tracing_union_release(&planner->formats);
	reel_vec_release(&planner->last_user);
}

static const struct reel_meta *input_meta(const struct reel_rewrite_plan *plan, size_t part)
{
	return plan->recording->parts.items[part].input->meta;
}

static bool counts_the_same(const struct reel_attr *a, const struct reel_attr *b)
{
	return a->type == b->type && a->config == b->config && a->config1 == b->config1 && a->config2 == b->config2 &&
	       a->config3 == b->config3 && a->bp_type == b->bp_type && !((a->flags ^ b->flags) & COUNTING_FLAGS);
}

/** Whether the fields that vary in size are laid out alike. */
static bool has_same_shape(const struct reel_attr *a, const struct reel_attr *b)
{
	uint64_t type = a->sample_type;
	return !((type ^ b->sample_type) & ~ADDABLE_FIELDS) &&
	       (!(type & PERF_SAMPLE_READ) || a->read_format == b->read_format) &&
	       (!(type & PERF_SAMPLE_BRANCH_STACK) || a->branch_sample_type == b->branch_sample_type) &&
	       (!(type & PERF_SAMPLE_REGS_USER) || a->sample_regs_user == b->sample_regs_user) &&
	       a->sample_regs_intr == b->sample_regs_intr; // In a span it names the fields.
}

static struct reel_event *find_equal(const struct planner *planner, size_t part, const char *name,
				     const struct reel_attr *attr)
{
	REEL_EACH(known, &planner->plan->meta->events)
		if (planner->last_user.items[(*known)->index] != part + 1 && counts_the_same(&(*known)->attr, attr) &&
		    has_same_shape(&(*known)->attr, attr) && !strcmp((*known)->name, name))
			return *known;
	return NULL;
}

static void widen(struct reel_event *event, const struct reel_attr *other)
{
	struct reel_attr attr = event->attr;
	attr.sample_type |= other->sample_type;
	if (attr.sample_period != other->sample_period || (attr.flags ^ other->flags) & FLAG(FREQ))
		attr.sample_type |= PERF_SAMPLE_PERIOD;
	attr.flags |= other->flags & TRACKING_FLAGS;
	reel_event_set_attr(event, &attr);
}

static struct reel_error *plan_event(struct planner *planner, size_t part, const struct reel_event *event)
{
	struct reel_rewrite_plan *plan = planner->plan;
	struct reel_event_plan *fate = &plan->parts.items[part].events.items[event->index];
	struct reel_attr attr = event->attr;
	if (plan->edits->edit_attr && !plan->edits->edit_attr(plan->edits->context, event, &attr)) {
		plan->drops_events = fate->is_dropped = true;
		planner->tracking_flags |= attr.flags & TRACKING_FLAGS;
		return NULL;
	}
	if (attr.type == PERF_TYPE_TRACEPOINT && event->tracepoint && plan->parts.count > 1)
		REEL_TRY(reel_tracing_union_add(&planner->formats, event->meta->tracing, event->tracepoint,
						&attr.config));
	const struct reel_tracepoint *span_format =
		reel_span_role(event) ? reel_span_own_format(event->meta, &attr) : NULL;
	if (span_format && plan->parts.count > 1)
		REEL_TRY(reel_tracing_union_add(&planner->formats, event->meta->tracing, span_format,
						&(uint64_t){ span_format->id }));
	struct reel_event *target = part ? find_equal(planner, part, event->name, &attr) : NULL;
	if (target)
		widen(target, &attr);
	else
		REEL_TRY(reel_meta_add_event(plan->meta, &attr, event->name, &target));
	REEL_TRY_ALLOC(reel_vec_resize(&planner->last_user, plan->meta->events.count));
	planner->last_user.items[target->index] = part + 1;
	fate->target.index = target->index;
	return NULL;
}

/** A tracepoint without a format would be read by whichever has its id now. */
static struct reel_error *check_formats(const struct reel_rewrite_plan *plan, const struct reel_tracing_union *formats)
{
	for (size_t part = 0; part < plan->parts.count; part++)
		REEL_EACH(event, &input_meta(plan, part)->events)
			if ((*event)->attr.type == PERF_TYPE_TRACEPOINT && !(*event)->tracepoint &&
			    reel_tracing_union_free_id(formats, (*event)->attr.config) != (*event)->attr.config)
				return reel_error_new(
					REEL_ERR_UNSUPPORTED,
					"%s lacks the format of %s; add it with perfreel repair --formats",
					plan->recording->parts.items[part].input->path, (*event)->name);
	return NULL;
}

static bool has_ids(const struct reel_event *event)
{
	return event->layout.id && (event->layout.trailer_id || !event->layout.trailer_size);
}

/** Whether perf can tell the events' records apart. */
static bool ids_lie_alike(const struct reel_meta *meta)
{
	const struct reel_event *first = meta->events.items[0];
	REEL_EACH(event, &meta->events)
		if (!has_ids(*event) || (*event)->layout.id != first->layout.id ||
		    (*event)->layout.trailer_id != first->layout.trailer_id)
			return false;
	return true;
}

static bool inputs_have_same_trailers(const struct reel_rewrite_plan *plan)
{
	const struct reel_meta *first = input_meta(plan, 0);
	for (size_t part = 1; part < plan->parts.count; part++) {
		const struct reel_meta *meta = input_meta(plan, part);
		REEL_EACH(event, &meta->events) {
			const struct reel_event *peer =
				first->events.items[REEL_MIN((*event)->index, first->events.count - 1)];
			if (((*event)->attr.sample_type ^ peer->attr.sample_type) & TRAILER_FIELDS ||
			    (*event)->layout.trailer_size != peer->layout.trailer_size)
				return false;
		}
	}
	return true;
}

/** Where the layouts do not go together, all get an identifier and the same trailer, which every reader takes. */
static void settle_attrs(const struct planner *planner)
{
	const struct reel_rewrite_plan *plan = planner->plan;
	const struct reel_meta *meta = plan->meta;
	const struct reel_attr *clock =
		&input_meta(plan, reel_machines_clock_owner(plan->recording))->events.items[0]->attr;
	bool unifies = (meta->events.count > 1 && !ids_lie_alike(meta)) || !inputs_have_same_trailers(plan);
	uint64_t fields = PERF_SAMPLE_IDENTIFIER;
	REEL_EACH(event, &meta->events)
		fields |= (*event)->attr.sample_type & TRAILER_FIELDS;
	REEL_EACH(event, &meta->events) {
		struct reel_attr attr = (*event)->attr;
		attr.sample_type |= unifies ? fields : 0;
		attr.flags |= (unifies ? FLAG(SAMPLE_ID_ALL) : 0) | ((*event)->index ? 0 : planner->tracking_flags);
		if (plan->parts.count > 1) {
			reel_attr_set(&attr, REEL_ATTR_USE_CLOCKID, reel_attr_has(clock, REEL_ATTR_USE_CLOCKID));
			attr.clockid = clock->clockid;
		}
		reel_event_set_attr(*event, &attr);
	}
}

static struct reel_error *add_fresh_id(struct reel_meta *meta, struct reel_event *event, uint64_t *next, uint64_t *id)
{
	while (!*next || reel_meta_event_by_id(meta, *next))
		++*next;
	*id = *next;
	return reel_meta_add_id(meta, event, *id);
}

/** An id stays as it is unless another event has it. */
static struct reel_error *plan_ids(struct reel_rewrite_plan *plan, size_t part, uint64_t *next)
{
	struct reel_part_plan *fates = &plan->parts.items[part];
	REEL_EACH(event, &input_meta(plan, part)->events) {
		const struct reel_event_plan *fate = &fates->events.items[(*event)->index];
		struct reel_event *target = plan->meta->events.items[fate->target.index];
		for (size_t i = 0; i < (*event)->ids.count && !fate->is_dropped; i++) {
			uint64_t old = (*event)->ids.items[i], id = old;
			const struct reel_event *owner = reel_meta_event_by_id(plan->meta, old);
			if (reel_table_find(&fates->ids, old))
				continue;
			REEL_TRY(owner && owner != target ? add_fresh_id(plan->meta, target, next, &id) :
							    reel_meta_add_id(plan->meta, target, id));
			union reel_value *value = reel_table_put(&fates->ids, old);
			REEL_TRY_ALLOC(value);
			value->number = id;
			fates->keeps_bytes &= id == old;
		}
	}
	return NULL;
}

static bool lies_alike(const struct reel_event *from, const struct reel_event *to)
{
	return from->attr.sample_type == to->attr.sample_type && has_same_shape(&from->attr, &to->attr) &&
	       from->layout.trailer_size == to->layout.trailer_size && from->attr.config == to->attr.config;
}

static void bind_part(struct reel_rewrite_plan *plan, uint32_t part)
{
	struct reel_part_plan *fates = &plan->parts.items[part];
	const struct reel_meta *meta = input_meta(plan, part);
	// A lone event's records may carry any id, and id 0 means event 0.
	fates->keeps_bytes &= !plan->recording->parts.items[part].shift && !fates->place.machine &&
			      !plan->edits->edit_sample && (meta->events.count > 1 || plan->meta->events.count == 1) &&
			      !fates->events.items[0].target.index;
	fates->keeps_indexes = true;
	REEL_EACH(event, &meta->events) {
		struct reel_event_plan *fate = &fates->events.items[(*event)->index];
		fate->target = *plan->meta->events.items[fate->target.index];
		fate->target.input = part;
		fates->keeps_bytes &= !fate->is_dropped && lies_alike(*event, &fate->target);
		fates->keeps_indexes &= fate->target.index == (*event)->index;
	}
}

static struct reel_error *plan_all_ids(struct reel_rewrite_plan *plan)
{
	uint64_t next = 1, id;
	for (size_t part = 0; part < plan->parts.count; part++)
		next = REEL_MAX(next, reel_meta_unused_id(input_meta(plan, part)));
	for (size_t part = 0; part < plan->parts.count; part++)
		REEL_TRY(plan_ids(plan, part, &next));
	REEL_EACH(event, &plan->meta->events)
		if (!(*event)->ids.count && plan->meta->events.count > 1)
			REEL_TRY(add_fresh_id(plan->meta, *event, &next, &id));
	return NULL;
}

static struct reel_error *plan_events(struct planner *planner, bool force)
{
	struct reel_rewrite_plan *plan = planner->plan;
	REEL_AUTO_FREE struct reel_machine_place *places = calloc(plan->parts.count, sizeof *places);
	REEL_TRY_ALLOC(places);
	REEL_TRY(reel_machines_place(plan->recording, force, places));
	for (size_t part = 0; part < plan->parts.count; part++) {
		plan->parts.items[part].place = places[part];
		plan->parts.items[part].keeps_bytes = true;
		REEL_TRY_ALLOC(reel_vec_resize(&plan->parts.items[part].events, input_meta(plan, part)->events.count));
		REEL_EACH(event, &input_meta(plan, part)->events)
			REEL_TRY(plan_event(planner, part, *event));
	}
	if (!plan->meta->events.count)
		return reel_error_new(REEL_ERR_USAGE, "no event is left to write");
	return check_formats(plan, &planner->formats);
}

struct reel_error *reel_rewrite_plan_make(struct reel_rewrite_plan *plan, const struct reel_recording *recording,
					  const struct reel_rewrite_edits *edits, bool force)
{
	*plan = (struct reel_rewrite_plan){ .recording = recording, .edits = edits };
	REEL_LOCAL(planner) planner = { .plan = plan };
	REEL_TRY_ALLOC(plan->meta = reel_meta_new(input_meta(plan, 0)->swap));
	REEL_TRY_ALLOC(reel_vec_resize(&plan->parts, recording->parts.count));
	REEL_TRY(plan_events(&planner, force));
	settle_attrs(&planner);
	REEL_TRY(plan_all_ids(plan));
	REEL_TRY(reel_rewrite_plan_features(plan));
	REEL_TRY(reel_tracing_union_store(&planner.formats, plan->meta));
	const char *source = recording->parts.count > 1 ? "an input" : recording->parts.items->input->path;
	REEL_TRY(reel_repair_stand_in(plan->meta, source, recording->observer));
	for (uint32_t part = 0; part < plan->parts.count; part++)
		bind_part(plan, part);
	return NULL;
}

void reel_rewrite_plan_release(struct reel_rewrite_plan *plan)
{
	REEL_EACH(part, &plan->parts) {
		reel_vec_release(&part->events);
		reel_table_release(&part->ids);
	}
	reel_vec_release(&plan->parts);
	reel_meta_free(plan->meta);
}
