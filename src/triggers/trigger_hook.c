#include "triggers/trigger_hook.h"

#include <inttypes.h>
#include <stdlib.h>

#include "os/parallel.h"
#include "os/shell.h"

enum { MAX_WAITING = 64, MAX_VARIABLES = 16 };

struct reel_hook_runner {
	const char *command; // Borrowed.
	uint64_t timeout;
	const struct reel_observer *observer; // Borrowed.
	pthread_t thread;

	pthread_mutex_t lock; // Guards the rest.
	pthread_cond_t changed;
	struct reel_buffer waiting[MAX_WAITING]; // A ring. Each holds a path and then variables, with a NUL after each.
	size_t first, count;
	bool is_ending;
	uint64_t failures;
	struct reel_error *error; // Owned; or NULL.
};

static REEL_PRINTF(2, 3) void put(struct reel_buffer *run, const char *format, ...)
{
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(run, format, arguments);
	va_end(arguments);
	reel_buffer_char(run, '\0');
}

static void describe_cause(struct reel_buffer *run, const struct reel_fact *cause)
{
	reel_buffer_text(run, "PERFREEL_CAUSE=");
	reel_fact_print(cause, run);
	reel_buffer_char(run, '\0');
	put(run, "PERFREEL_TRIGGER=%s", cause->text);
	put(run, "PERFREEL_TRIGGER_KIND=%s", reel_fact_kind_name(cause->kind));
	put(run, "PERFREEL_TRIGGER_TIME=%s", reel_format_seconds(cause->time).text);
	put(run, "PERFREEL_TRIGGER_UNIT=%s", reel_fact_unit_name(cause->unit));
	put(run, "PERFREEL_TRIGGER_OPEN=%d", cause->is_open);
	put(run, "PERFREEL_TRIGGER_HELD_BACK=%" PRIu64, cause->held_back);
	if (cause->unit == REEL_UNIT_SIGNED)
		put(run, "PERFREEL_TRIGGER_VALUE=%" PRId64, (int64_t)cause->value);
	else if (cause->unit != REEL_UNIT_NONE)
		put(run, "PERFREEL_TRIGGER_VALUE=%" PRIu64, cause->value);
	if (cause->tid != REEL_NO_ID) {
		put(run, "PERFREEL_TRIGGER_PID=%" PRIu32, cause->pid);
		put(run, "PERFREEL_TRIGGER_TID=%" PRIu32, cause->tid);
	}
}

static struct reel_error *execute(const struct reel_hook_runner *hooks, const struct reel_buffer *run)
{
	const char *path = (const char *)run->data, *end = path + run->size;
	const char *variables[MAX_VARIABLES + 1] = { NULL };
	const char *next = path + strlen(path) + 1;
	for (size_t i = 0; i < MAX_VARIABLES && next < end; i++, next += strlen(next) + 1)
		variables[i] = next;

	int status = 0;
	struct reel_error *error = reel_shell_run(hooks->command, path, variables, hooks->timeout, &status);
	if (!error && status)
		error = reel_error_new(REEL_ERR_SYSTEM, "it exited with status %d", status);
	return error ? reel_error_context(error, "--on-snapshot for %s", path) : NULL;
}

static void tell_observer(const struct reel_hook_runner *hooks, struct reel_error *error)
{
	if (error)
		reel_note(hooks->observer, "%s", error->message);
	reel_error_free(error);
}

static void *work(void *argument)
{
	struct reel_hook_runner *hooks = argument;
	pthread_mutex_lock(&hooks->lock);
	while (hooks->count || !hooks->is_ending) {
		if (!hooks->count) {
			pthread_cond_wait(&hooks->changed, &hooks->lock);
			continue;
		}
		REEL_LOCAL(reel_buffer) run = hooks->waiting[hooks->first];
		hooks->first = (hooks->first + 1) % MAX_WAITING;
		hooks->count--;
		pthread_mutex_unlock(&hooks->lock);
		struct reel_error *error = execute(hooks, &run);
		if (error)
			tell_observer(hooks, reel_hook_runner_take_error(hooks));
		pthread_mutex_lock(&hooks->lock);
		if (error) {
			hooks->failures++;
			hooks->error = error;
		}
	}
	pthread_mutex_unlock(&hooks->lock);
	return NULL;
}

struct reel_error *reel_hook_runner_new(const char *command, uint64_t timeout, const struct reel_observer *observer,
					struct reel_hook_runner **hooks)
{
	REEL_AUTO_FREE struct reel_hook_runner *made = malloc(sizeof *made);
	REEL_TRY_ALLOC(made);
	*made = (struct reel_hook_runner){
		.command = command,
		.timeout = timeout,
		.observer = observer,
		.lock = PTHREAD_MUTEX_INITIALIZER,
		.changed = PTHREAD_COND_INITIALIZER,
	};
	REEL_TRY(reel_thread_start(&made->thread, work, made));
	*hooks = REEL_TAKE(made);
	return NULL;
}

struct reel_error *reel_hook_runner_add(struct reel_hook_runner *hooks, const char *path, const struct reel_fact *cause)
{
	struct reel_buffer run = { 0 };
	put(&run, "%s", path);
	if (cause)
		describe_cause(&run, cause);
	else
		put(&run, "PERFREEL_TRIGGER_KIND=none");

	pthread_mutex_lock(&hooks->lock);
	bool fits = !run.failed && hooks->count < MAX_WAITING;
	if (fits)
		hooks->waiting[(hooks->first + hooks->count++) % MAX_WAITING] = run;
	else
		hooks->failures++;
	pthread_cond_signal(&hooks->changed);
	pthread_mutex_unlock(&hooks->lock);
	if (fits)
		return NULL;
	reel_buffer_release(&run);
	return reel_error_new(REEL_ERR_LIMIT,
			      "--on-snapshot is not run for %s, as %d runs are waiting; use a longer --cooldown", path,
			      MAX_WAITING);
}

uint64_t reel_hook_runner_failures(struct reel_hook_runner *hooks)
{
	pthread_mutex_lock(&hooks->lock);
	uint64_t failures = hooks->failures;
	pthread_mutex_unlock(&hooks->lock);
	return failures;
}

struct reel_error *reel_hook_runner_take_error(struct reel_hook_runner *hooks)
{
	pthread_mutex_lock(&hooks->lock);
	struct reel_error *error = REEL_TAKE(hooks->error);
	pthread_mutex_unlock(&hooks->lock);
	return error;
}

void reel_hook_runner_free(struct reel_hook_runner *hooks)
{
	if (!hooks)
		return;
	pthread_mutex_lock(&hooks->lock);
	hooks->is_ending = true;
	pthread_cond_signal(&hooks->changed);
	pthread_mutex_unlock(&hooks->lock);
	pthread_join(hooks->thread, NULL);
	tell_observer(hooks, hooks->error);
	free(hooks);
}
