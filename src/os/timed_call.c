#include "os/timed_call.h"

#include <errno.h>
#include <unistd.h>

#include "base/units.h"
#include "os/parallel.h"
#include "os/proc.h"

#define MAX_STUCK 32

struct reel_call_helper {
	pthread_t thread;
	pthread_mutex_t lock; // Guards the rest.
	pthread_cond_t changed;
	pid_t tid;
	struct reel_timed_call *call; // NULL once it has run.
	uint64_t place;
	bool is_abandoned; // The call is the helper's to free.
	bool is_leaving;
	bool is_detached; // It frees itself.
};

static void free_helper(struct reel_call_helper *helper)
{
	pthread_cond_destroy(&helper->changed);
	pthread_mutex_destroy(&helper->lock);
	free(helper);
}

static void *serve(void *argument)
{
	struct reel_call_helper *helper = argument;
	pthread_setname_np(pthread_self(), "reel-open");
	pthread_mutex_lock(&helper->lock);
	helper->tid = gettid();
	while (helper->call || !helper->is_leaving) {
		struct reel_timed_call *call = helper->call;
		if (!call) {
			pthread_cond_wait(&helper->changed, &helper->lock);
			continue;
		}
		pthread_mutex_unlock(&helper->lock);
		call->run(call);
		pthread_mutex_lock(&helper->lock);
		if (helper->is_abandoned) {
			pthread_mutex_unlock(&helper->lock);
			call->free(call);
			pthread_mutex_lock(&helper->lock);
		}
		helper->call = NULL;
		pthread_cond_signal(&helper->changed);
	}
	bool is_detached = helper->is_detached;
	pthread_mutex_unlock(&helper->lock);
	if (is_detached)
		free_helper(helper);
	return NULL;
}

static struct reel_call_helper *start_helper(void)
{
	struct reel_call_helper *helper = malloc(sizeof *helper);
	if (!helper)
		return NULL;
	*helper = (struct reel_call_helper){ .lock = PTHREAD_MUTEX_INITIALIZER };
	pthread_condattr_t attributes;
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&helper->changed, &attributes);
	pthread_condattr_destroy(&attributes);
	REEL_AUTO(reel_error) error = reel_thread_start(&helper->thread, serve, helper);
	if (error)
		free_helper(helper);
	return error ? NULL : helper;
}

static void dismiss(struct reel_call_helper *helper)
{
	pthread_t thread = helper->thread;
	pthread_mutex_lock(&helper->lock);
	bool is_stuck = helper->is_detached = helper->call;
	helper->is_leaving = true;
	pthread_cond_signal(&helper->changed);
	pthread_mutex_unlock(&helper->lock);
	if (is_stuck) {
		pthread_detach(thread);
		return;
	}
	pthread_join(thread, NULL);
	free_helper(helper);
}

/** NULL if a call for that place is stuck, or too many are. */
static struct reel_call_helper *take_helper(struct reel_timed_caller *caller, uint64_t place)
{
	pthread_mutex_lock(&caller->lock);
	struct reel_call_helper **idle = NULL, *taken = NULL;
	bool is_refused = false;
	REEL_EACH(helper, &caller->helpers) {
		pthread_mutex_lock(&(*helper)->lock);
		idle = (*helper)->call ? idle : helper;
		is_refused |= (*helper)->call && (*helper)->place == place;
		pthread_mutex_unlock(&(*helper)->lock);
	}
	is_refused |= !idle && caller->helpers.count >= MAX_STUCK;
	if (idle && !is_refused) {
		taken = *idle;
		*idle = caller->helpers.items[--caller->helpers.count];
	}
	pthread_mutex_unlock(&caller->lock);
	return taken || is_refused ? taken : start_helper();
}

static bool only_waits_for_cpu(const struct reel_call_helper *helper)
{
	struct reel_proc_task task;
	return !helper->tid || (reel_proc_task(getpid(), helper->tid, &task) && task.state == 'R');
}

static void wait_for_call(struct reel_call_helper *helper, uint64_t patience)
{
	// In two halves, so that one glance at a helper that is slow but not stuck does not decide.
	for (unsigned blocked = 0; helper->call && blocked < 2;) {
		uint64_t end = reel_clock_now(CLOCK_MONOTONIC) + patience / 2;
		struct timespec until = { (time_t)(end / REEL_SECONDS(1)), (long)(end % REEL_SECONDS(1)) };
		while (helper->call && pthread_cond_timedwait(&helper->changed, &helper->lock, &until) != ETIMEDOUT)
			;
		blocked += helper->call && !only_waits_for_cpu(helper);
	}
}

bool reel_timed_call_run(struct reel_timed_caller *caller, struct reel_timed_call *call)
{
	struct reel_call_helper *helper = take_helper(caller, call->place);
	if (!helper) {
		call->free(call);
		return false;
	}
	pthread_mutex_lock(&helper->lock);
	helper->call = call;
	helper->place = call->place;
	helper->is_abandoned = false;
	pthread_cond_signal(&helper->changed);
	wait_for_call(helper, call->patience);
	bool is_abandoned = helper->is_abandoned = helper->call;
	pthread_mutex_unlock(&helper->lock);

	pthread_mutex_lock(&caller->lock);
	bool is_listed = reel_vec_push(&caller->helpers, helper);
	pthread_mutex_unlock(&caller->lock);
	if (!is_listed)
		dismiss(helper);
	return !is_abandoned;
}

void reel_timed_caller_release(struct reel_timed_caller *caller)
{
	REEL_EACH(helper, &caller->helpers)
		dismiss(*helper);
	reel_vec_release(&caller->helpers);
}
