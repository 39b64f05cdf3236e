#include "os/parallel.h"

#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/arith.h"

struct reel_crew {
	reel_job_fn *run;
	void *context;
	size_t count;
	pthread_mutex_t lock; // Guards all below.
	pthread_cond_t changed;
	size_t next_job;
	size_t turn[REEL_MAX_GATES]; // The job that may enter.
	struct reel_error *error;    // Owned; the first.
};

struct worker {
	struct reel_crew *crew; // Borrowed.
	unsigned number;
	pthread_t thread;
};

unsigned reel_usable_cpus(void)
{
	cpu_set_t sets[16];
	long count = sched_getaffinity(0, sizeof sets, sets) == 0 ? CPU_COUNT_S(sizeof sets, sets) :
								    sysconf(_SC_NPROCESSORS_ONLN);
	return count < 1 ? 1 : REEL_MIN(count, REEL_MAX_THREADS);
}

struct reel_error *reel_thread_start(pthread_t *thread, void *(*run)(void *), void *argument)
{
	sigset_t all, before;
	sigfillset(&all);
	// A fault in a thread that blocks its signal kills the process without a report. A write to a closed pipe
	// fails with EPIPE instead.
	sigdelset(&all, SIGSEGV);
	sigdelset(&all, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	int failure = pthread_create(thread, NULL, run, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	return failure ? reel_error_system(failure, "cannot start a thread") : NULL;
}

static void *work(void *argument)
{
	const struct worker *worker = argument;
	struct reel_crew *crew = worker->crew;
	pthread_mutex_lock(&crew->lock);
	while (!crew->error && crew->next_job < crew->count) {
		struct reel_job job = { crew->next_job++, worker->number, crew };
		pthread_mutex_unlock(&crew->lock);
		struct reel_error *error = crew->run(crew->context, &job);
		pthread_mutex_lock(&crew->lock);
		if (error && !crew->error) {
			crew->error = REEL_TAKE(error);
			pthread_cond_broadcast(&crew->changed);
		}
		reel_error_free(error);
	}
	pthread_mutex_unlock(&crew->lock);
	return NULL;
}

struct reel_error *reel_parallel_run(unsigned threads, size_t count, reel_job_fn *run, void *context)
{
	struct reel_crew crew = {
		.run = run,
		.context = context,
		.count = count,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	size_t wanted = REEL_MIN(threads, count), started = 1;
	REEL_AUTO_FREE struct worker *workers = calloc(wanted + 1, sizeof *workers);
	REEL_TRY_ALLOC(workers);
	for (; started < wanted; started++) {
		workers[started] = (struct worker){ .crew = &crew, .number = started };
		REEL_AUTO(reel_error) refused = reel_thread_start(&workers[started].thread, work, &workers[started]);
		if (refused)
			break; // Fewer threads do the same work.
	}
	workers[0].crew = &crew;
	work(&workers[0]);
	for (size_t i = 1; i < started; i++)
		pthread_join(workers[i].thread, NULL);
	pthread_cond_destroy(&crew.changed);
	pthread_mutex_destroy(&crew.lock);
	return crew.error;
}

struct reel_error *reel_job_enter(const struct reel_job *job, unsigned gate)
{
	struct reel_crew *crew = job->crew;
	pthread_mutex_lock(&crew->lock);
	while (!crew->error && crew->turn[gate] != job->number)
		pthread_cond_wait(&crew->changed, &crew->lock);
	bool failed = crew->error;
	pthread_mutex_unlock(&crew->lock);
	return failed ? reel_error_new(REEL_ERR_CANCELLED, "another job failed") : NULL;
}

void reel_job_leave(const struct reel_job *job, unsigned gate)
{
	struct reel_crew *crew = job->crew;
	pthread_mutex_lock(&crew->lock);
	crew->turn[gate] = job->number + 1;
	pthread_cond_broadcast(&crew->changed);
	pthread_mutex_unlock(&crew->lock);
}
