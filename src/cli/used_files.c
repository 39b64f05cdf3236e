#include "cli/used_files.h"

#include "os/parallel.h"
#include "symbols/resolver.h"

struct survey {
	const struct reel_reading *reading;		   // Borrowed.
	struct reel_resolver *resolvers[REEL_MAX_THREADS]; // Owned; each is made by its thread.
};

static void survey_release(struct survey *survey)
{
	for (size_t i = 0; i < REEL_MAX_THREADS; i++)
		reel_resolver_free(survey->resolvers[i]);
}

static struct reel_error *survey_batch(void *context, struct reel_batch *batch)
{
	struct survey *survey = context;
	struct reel_resolver **resolver = &survey->resolvers[batch->thread];
	REEL_TRY_ALLOC(*resolver || (*resolver = reel_resolver_new(survey->reading->symbols)));
	REEL_EACH(record, &batch->records) {
		const struct reel_tasks *tasks = reel_recording_tasks(survey->reading->recording, record);
		const char *comm;
		reel_resolver_function(*resolver, tasks, record, &comm);
		reel_resolver_stack(*resolver, tasks, record);
	}
	return reel_resolver_check(*resolver);
}

struct reel_error *reel_reading_find_used_files(const struct reel_reading *reading)
{
	REEL_LOCAL(survey) survey = { .reading = reading };
	struct reel_pass pass = { .order = REEL_ORDER_ANY, .samples_only = true, .phase = "finding files" };
	reel_pass_add(&pass, (struct reel_stage){ .run = survey_batch, .context = &survey });
	return reel_query_run(reading->query, &pass);
}
