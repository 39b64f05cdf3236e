/* The output's features: each comes from the first input that has it, unless joining inputs makes it untrue. */
#include "rewrite/rewrite_plan.h"

static bool is_about_clock(unsigned feature)
{
	return feature == REEL_FEATURE_CLOCKID || feature == REEL_FEATURE_CLOCK_DATA;
}

/** perf reads these by the count in NRCPUS. */
static bool is_sized_by_cpus(unsigned feature)
{
	return feature == REEL_FEATURE_CPU_TOPOLOGY || feature == REEL_FEATURE_CPU_DOMAIN_INFO;
}

static uint32_t cpu_count(const struct reel_meta *meta)
{
	uint32_t available, online;
	return reel_meta_cpus(meta, &available, &online) ? available : 0;
}

static bool is_made_anew(unsigned feature)
{
	return feature == REEL_FEATURE_EVENT_DESC || feature == REEL_FEATURE_TIME_INDEX ||
	       feature == REEL_FEATURE_COVERAGE || feature == REEL_FEATURE_COMPLETION ||
	       feature == REEL_FEATURE_SURROUNDINGS;
}

static bool can_supply(const struct reel_rewrite_plan *plan, const struct reel_part *part, unsigned feature)
{
	size_t index = (size_t)(part - plan->recording->parts.items);
	if (is_about_clock(feature))
		return !part->shift;
	if (is_sized_by_cpus(feature))
		return cpu_count(part->input->meta) == cpu_count(plan->meta);
	if (feature == REEL_FEATURE_GROUP_DESC) // It names events by their places.
		return !index && !plan->drops_events;
	return !plan->parts.items[index].place.machine || feature >= REEL_FEATURE_PERF_END;
}

/** A bundle is a version and then its files, so two of one version can be joined. */
static struct reel_error *add_bundle(struct reel_meta *meta, struct reel_bytes body)
{
	enum { VERSION_SIZE = 4 };
	struct reel_bytes known = meta->features[REEL_FEATURE_BUNDLE];
	if (body.size <= VERSION_SIZE || known.size < VERSION_SIZE ||
	    memcmp(body.data, known.data, VERSION_SIZE) != 0 ||
	    (known.size >= body.size && !memcmp(body.data, known.data, body.size)))
		return NULL;
	return reel_meta_extend_feature(meta, REEL_FEATURE_BUNDLE,
					(struct reel_bytes){ body.data + VERSION_SIZE, body.size - VERSION_SIZE });
}

static struct reel_error *take_feature(struct reel_rewrite_plan *plan, unsigned feature)
{
	const struct reel_bytes *taken = &plan->meta->features[feature];
	REEL_EACH(part, &plan->recording->parts) {
		struct reel_bytes body = part->input->meta->features[feature];
		if (!body.data || !can_supply(plan, part, feature))
			continue;
		if (!taken->data) {
			REEL_TRY(reel_meta_set_feature(plan->meta, feature, body));
		} else if (feature == REEL_FEATURE_BUNDLE) {
			REEL_TRY(add_bundle(plan->meta, body));
		} else if (feature >= REEL_FEATURE_PERF_END &&
			   (body.size != taken->size || memcmp(body.data, taken->data, body.size) != 0)) {
			reel_note(plan->recording->observer,
				  "left out feature section %u of %s and later inputs, since a file holds only one",
				  feature, part->input->path);
			break;
		}
	}
	return NULL;
}

/** The newest perf takes a CPU past the stated count for CPU 0. */
static struct reel_error *take_most_cpus(struct reel_rewrite_plan *plan)
{
	const struct reel_meta *most = plan->recording->parts.items[0].input->meta;
	REEL_EACH(part, &plan->recording->parts)
		if (cpu_count(part->input->meta) > cpu_count(most))
			most = part->input->meta;
	struct reel_bytes body = most->features[REEL_FEATURE_NRCPUS];
	return body.data ? reel_meta_set_feature(plan->meta, REEL_FEATURE_NRCPUS, body) : NULL;
}

struct reel_error *reel_rewrite_plan_features(struct reel_rewrite_plan *plan)
{
	REEL_TRY(take_most_cpus(plan));
	for (unsigned feature = 1; feature < REEL_FEATURE_END; feature++)
		if (!is_made_anew(feature))
			REEL_TRY(take_feature(plan, feature));
	// A file of several machines is from no one boot.
	REEL_EACH(part, &plan->parts)
		if (part->place.machine)
			reel_meta_drop_feature(plan->meta, REEL_FEATURE_BOOT_ID);
	return NULL;
}
