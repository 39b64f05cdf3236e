#include "analysis/critical_path/find_spans.h"

#include <inttypes.h>

#include "analysis/histogram.h"
#include "analysis/rows.h"

enum { MOST_SAMPLED = 512, USUAL_INSTANCES = 3, FEWEST_FOR_USUAL = 4 };

struct instance {
	uint64_t start, duration, distance;
	uint32_t pid, tid;
};

/** What is known of one span's instances. */
struct population {
	const char *name; // NULL if this kind of event is not wanted.
	bool is_wait;
	struct reel_histogram durations;
	REEL_VEC(struct instance) sampled; // Those whose hash has `sampling_bits` zeros at the top.
	unsigned sampling_bits;
};

struct finder {
	const struct reel_span_search *search;
	struct reel_fired fired; // Its tid is REEL_NO_ID unless that span alone is wanted.
	struct reel_range coverage;
	REEL_VEC(struct population) populations; // By kind.
	REEL_VEC(bool) kinds;
	struct reel_targets *targets;
};

static void finder_release(struct finder *finder)
{
	REEL_EACH(population, &finder->populations) {
		reel_histogram_release(&population->durations);
		reel_vec_release(&population->sampled);
	}
	reel_vec_release(&finder->populations);
	reel_vec_release(&finder->kinds);
}

static bool is_sampled(const struct population *population, const struct instance *instance)
{
	return !population->sampling_bits ||
	       !(reel_hash_word(reel_hash_word(instance->start) + instance->tid) >> (64 - population->sampling_bits));
}

/** Sampling by a hash gives the same instances in whatever order they come. */
static bool add_instance(struct population *population, struct instance instance)
{
	if (is_sampled(population, &instance) && population->sampled.count <= MOST_SAMPLED &&
	    !reel_vec_push(&population->sampled, instance))
		return false;
	if (population->sampled.count > MOST_SAMPLED && population->sampling_bits < 63) {
		population->sampling_bits++;
		size_t kept = 0;
		REEL_EACH(old, &population->sampled)
			if (is_sampled(population, old))
				population->sampled.items[kept++] = *old;
		population->sampled.count = kept;
	}
	return reel_histogram_add(&population->durations, instance.duration);
}

static void take_fields(struct reel_explanation *explanation, const struct reel_record *record,
			const struct reel_span *span, struct reel_explained_case *item)
{
	enum { MOST_FIELDS = 32 };
	struct reel_case_field fields[MOST_FIELDS];
	size_t count = 0;
	REEL_LOCAL(reel_buffer) text = { 0 };
	static const char *const labels[REEL_SPAN_FLAVORS] = { [REEL_SPAN_GENERAL] = "label",
							       [REEL_SPAN_OFFCPU] = "state",
							       [REEL_SPAN_WAKEUP] = "state",
							       [REEL_SPAN_BLOCK] = "rwbs",
							       [REEL_SPAN_STALL] = "kind" };
	if (span->label.size) {
		const char *name = labels[reel_span_flavor(record->event)];
		reel_buffer_add(&text, span->label.data, span->label.size);
		fields[count++] = (struct reel_case_field){
			name ? name : "name", reel_explanation_text(explanation, reel_buffer_string(&text)), false
		};
	}
	struct reel_span_field field;
	for (size_t at = 0; count < MOST_FIELDS && reel_span_next_field(record->event, span, &at, &field);) {
		text.size = 0;
		if (field.is_text)
			reel_buffer_add(&text, field.text.data, field.text.size);
		else if (field.is_signed)
			reel_buffer_printf(&text, "%" PRId64, (int64_t)field.number);
		else
			reel_buffer_printf(&text, "%" PRIu64, field.number);
		fields[count++] =
			(struct reel_case_field){ reel_explanation_text(explanation, field.name),
						  reel_explanation_text(explanation, reel_buffer_string(&text)),
						  !field.is_text };
	}
	explanation->failed |= text.failed;
	struct reel_case_field *kept = reel_explanation_array(explanation, count, sizeof *kept);
	item->fields = kept ? memcpy(kept, fields, count * sizeof *kept) : NULL;
	item->field_count = kept ? count : 0;
}

static struct reel_error *see_span(struct finder *finder, const struct reel_record *record,
				   const struct reel_span *span)
{
	struct population *population = &finder->populations.items[record->event->kind];
	struct reel_targets *targets = finder->targets;
	uint32_t pid = reel_sample_pid(record), tid = reel_sample_tid(record);
	if (!tid || tid == REEL_NO_ID || span->end <= span->start)
		return NULL;
	if (!population->is_wait && reel_span_is_complete(span))
		REEL_TRY_ALLOC(add_instance(population,
					    (struct instance){ span->start, span->end - span->start, 0, pid, tid }));
	uint64_t start = REEL_MAX(span->start, finder->coverage.start), end = REEL_MIN(span->end, finder->coverage.end);
	size_t limit = REEL_MAX(finder->search->worst, (size_t)1);
	if (end <= start || end - start < reel_targets_bar(targets, limit))
		return NULL;
	if (finder->fired.tid != REEL_NO_ID && !reel_fired_is(&finder->fired, record, span))
		return NULL;
	struct reel_target target = { .item = { .span = population->name,
						.party = { pid, tid },
						.start = start,
						.duration = end - start,
						.true_start = span->start,
						.open_start = span->open_start || start > span->start,
						.open_end = span->open_end },
				      .is_wait = population->is_wait,
				      .key = { span->key[0], span->key[1] } };
	take_fields(finder->search->explanation, record, span, &target.item);
	// A span can be stored in pieces, of which the last knows the most.
	REEL_EACH(old, targets) {
		if (old->item.span != target.item.span || old->item.true_start != span->start ||
		    memcmp(old->key, target.key, sizeof old->key) != 0)
			continue;
		if (old->item.duration > target.item.duration ||
		    (old->item.duration == target.item.duration && span->open_end))
			return NULL;
		memmove(old, old + 1, (size_t)(reel_vec_last(targets) - old) * sizeof *old);
		targets->count--;
		break;
	}
	REEL_TRY_ALLOC(reel_targets_offer(targets, limit, &target));
	return NULL;
}

static struct reel_error *see_spans(void *context, struct reel_batch *batch)
{
	struct reel_span span;
	REEL_EACH(record, &batch->records)
		if (reel_span_decode(record, &span))
			REEL_TRY(see_span(context, record, &span));
	return NULL;
}

static bool is_named(const char *definition, const char *name)
{
	const char *start;
	size_t length = reel_span_definition_name(definition, &start);
	return length == strlen(name) && !strncmp(start, name, length);
}

static bool is_wanted(const struct finder *finder, const struct reel_event *event)
{
	if (reel_span_role(event) != REEL_ROLE_SPAN)
		return false;
	const char *name = reel_span_name(event);
	for (size_t i = 0; i < finder->search->definition_count; i++)
		if (is_named(finder->search->definitions[i], name))
			return true;
	if (finder->search->definition_count || finder->fired.event)
		return finder->fired.event && event->kind == finder->fired.event->kind;
	return reel_span_flavor(event) == REEL_SPAN_GENERAL || reel_span_flavor(event) == REEL_SPAN_LOOP;
}

static int compare_distances(const void *left, const void *right)
{
	const struct instance *a = left, *b = right;
	return a->distance != b->distance ? REEL_COMPARE(a->distance, b->distance) : REEL_COMPARE(a->start, b->start);
}

static bool add_usual(struct population *population, struct reel_targets *targets)
{
	struct reel_usual usual = { population->durations.count,
				    .median = reel_histogram_percentile(&population->durations, 500) };
	bool is_needed = false;
	REEL_EACH(target, targets) {
		if (target->item.span == population->name && usual.count >= FEWEST_FOR_USUAL) {
			target->item.usual = usual;
			is_needed = true;
		}
	}
	REEL_EACH(instance, &population->sampled)
		instance->distance =
			REEL_MAX(instance->duration, usual.median) - REEL_MIN(instance->duration, usual.median);
	reel_vec_sort(&population->sampled, compare_distances);
	for (size_t i = 0; is_needed && i < REEL_MIN(population->sampled.count, (size_t)USUAL_INSTANCES); i++) {
		const struct instance *instance = &population->sampled.items[i];
		struct reel_target target = { { .span = population->name,
						.party = { instance->pid, instance->tid },
						.start = instance->start,
						.duration = instance->duration },
					      .role = REEL_TARGET_USUAL };
		if ((!i || instance->distance <= usual.median / 2) && !reel_vec_push(targets, target))
			return false;
	}
	return true;
}

struct reel_error *reel_find_spans(const struct reel_span_search *search, struct reel_targets *targets)
{
	struct reel_recording *recording = search->query->recording;
	REEL_LOCAL(finder) finder = { search, .coverage = reel_part_coverage(&recording->parts.items[0]),
				      .targets = targets };
	finder.coverage.start = REEL_MAX(finder.coverage.start, search->query->range.start);
	finder.coverage.end = REEL_MIN(finder.coverage.end, search->query->range.end);
	if (!search->definition_count)
		finder.fired = search->fired;
	if (search->worst || !finder.fired.event)
		finder.fired.tid = REEL_NO_ID;
	bool has_any = false;
	REEL_EACH(kind, &recording->kinds) {
		struct population population = { 0 };
		if (is_wanted(&finder, *kind)) {
			enum reel_span_flavor flavor = reel_span_flavor(*kind);
			population.name = reel_explanation_text(search->explanation, reel_span_name(*kind));
			population.is_wait = flavor == REEL_SPAN_OFFCPU || flavor == REEL_SPAN_WAKEUP ||
					     flavor == REEL_SPAN_STAT || flavor == REEL_SPAN_STALL;
			has_any = true;
		}
		REEL_TRY_ALLOC(reel_vec_push(&finder.populations, population) &&
			       reel_vec_push(&finder.kinds, population.name != NULL));
	}
	if (!has_any)
		return NULL;
	struct reel_pass pass = { .samples_only = true, .kinds = finder.kinds.items, .phase = "finding spans" };
	reel_pass_add(&pass, (struct reel_stage){ see_spans, &finder, true });
	REEL_TRY(reel_query_run(search->query, &pass));
	REEL_EACH(population, &finder.populations)
		REEL_TRY_ALLOC(!population->name || add_usual(population, targets));
	return NULL;
}
