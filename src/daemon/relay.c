/* Passes a request on to recorders, and makes one reply of their answers. */
#include <unistd.h>

#include "base/units.h"
#include "daemon/state.h"

/** The time limit for a request that writes no file. Other requests wait until the file is written. */
#define QUICK_ANSWER REEL_SECONDS(5)

struct leg {
	struct reel_inquiry inquiry;
	struct reel_relay *relay; // Borrowed.
	char *name;		  // Owned; the recorder may be gone before the answer comes.
	struct reel_buffer lines;
};

struct reel_relay {
	struct reel_daemon *daemon; // Borrowed.
	struct reel_call *call;	    // Borrowed from the server; or NULL.
	bool is_status;
	size_t waiting;
	struct reel_error *failure; // Owned; the first, or NULL.
	size_t count;
	struct leg legs[];
};

/* Status */

static void put_daemon(const struct reel_daemon *daemon, struct reel_buffer *out)
{
	reel_message_begin(out, "daemon");
	reel_message_number(out, "pid", (uint64_t)getpid());
	reel_message_text(out, "config", daemon->source.path);
	reel_message_text(out, "base", daemon->config.base);
	reel_message_number(out, "uptime_ns", reel_clock_now(CLOCK_MONOTONIC) - daemon->started);
	reel_message_number(out, "disk_bytes", daemon->disk_bytes);
	reel_message_number(out, "disk_budget_bytes", daemon->config.disk_budget);
	reel_message_number(out, "removed", daemon->removed);
	reel_message_number(out, "reloads", daemon->reloads);
	reel_message_number(out, "config_is_bad", daemon->config_error != NULL);
	reel_message_number(out, "rejected_requests", reel_server_rejected(daemon->server));
	reel_message_text(out, "last_error", daemon->config_error ? daemon->config_error->message : NULL);
	reel_message_end(out);
}

static void put_supervision(struct reel_supervised *recorder, struct reel_buffer *out)
{
	REEL_LOCAL(reel_buffer) command = { 0 };
	reel_arguments_print(&recorder->config.arguments, &command);
	command.size = REEL_MIN(command.size, (size_t)REEL_CONTROL_MAX_LINE / 8);
	reel_message_text(out, "arguments", reel_buffer_string(&command));
	reel_message_number(out, "restarts", recorder->restarts);
	reel_message_text(out, "last_exit", recorder->last_exit.size ? reel_buffer_string(&recorder->last_exit) : NULL);
}

/** The status line of a recorder that is not running, or does not answer. */
static void put_silent(struct leg *leg, struct reel_supervised *recorder)
{
	reel_message_begin(&leg->lines, "recorder");
	reel_message_text(&leg->lines, "recorder", leg->name);
	reel_message_text(&leg->lines, "state",
			  recorder->state == REEL_SUPERVISED_RUNNING ? "silent" : reel_supervised_state_name(recorder));
	if (recorder->pid && recorder->state != REEL_SUPERVISED_RECOVERING)
		reel_message_number(&leg->lines, "pid", (uint64_t)recorder->pid);
	put_supervision(recorder, &leg->lines);
	reel_message_end(&leg->lines);
}

/* Answers */

static void put_failure(struct leg *leg, const struct reel_error *error)
{
	reel_message_begin(&leg->lines, "failure");
	reel_message_text(&leg->lines, "recorder", leg->name);
	reel_message_text(&leg->lines, "message", error->message);
	reel_message_end(&leg->lines);
	if (!leg->relay->failure)
		leg->relay->failure = reel_error_new(error->code, "%s: %s", leg->name, error->message);
}

static void take_answer(struct leg *leg, const struct reel_reply *reply, const struct reel_error *error)
{
	struct reel_supervised *recorder = reel_daemon_find(leg->relay->daemon, leg->name);
	if (error) {
		if (!leg->relay->is_status)
			put_failure(leg, error);
		else if (recorder)
			put_silent(leg, recorder);
		return;
	}
	if (!reply->lines.count) {
		reel_message_begin(&leg->lines, "done");
		reel_message_text(&leg->lines, "recorder", leg->name);
		reel_message_end(&leg->lines);
	}
	REEL_EACH(line, &reply->lines) {
		reel_message_begin(&leg->lines, line->word);
		reel_message_text(&leg->lines, "recorder", leg->name);
		reel_message_copy_fields(&leg->lines, line, "recorder");
		if (recorder && reel_message_is(line, "recorder"))
			put_supervision(recorder, &leg->lines);
		reel_message_end(&leg->lines);
	}
}

static void finish(struct reel_relay *relay)
{
	struct reel_daemon *daemon = relay->daemon;
	REEL_EACH(place, &daemon->relays)
		if (*place == relay)
			*place = daemon->relays.items[--daemon->relays.count];
	if (relay->call && relay->is_status)
		put_daemon(daemon, reel_call_reply(relay->call));
	for (struct leg *leg = relay->legs; leg < relay->legs + relay->count; leg++) {
		if (relay->call)
			reel_buffer_add(reel_call_reply(relay->call), leg->lines.data, leg->lines.size);
		reel_buffer_release(&leg->lines);
		free(leg->name);
	}
	if (relay->call)
		reel_call_finish(relay->call, REEL_TAKE(relay->failure));
	if (relay->failure)
		reel_note(daemon->source.observer, "%s", relay->failure->message);
	reel_error_free(relay->failure);
	free(relay);
}

static void stop_waiting(struct reel_relay *relay)
{
	if (!--relay->waiting)
		finish(relay);
}

static void on_answer(struct reel_inquiry *inquiry, const struct reel_reply *reply, const struct reel_error *error)
{
	struct leg *leg = REEL_CONTAINER(inquiry, struct leg, inquiry);
	take_answer(leg, reply, error);
	stop_waiting(leg->relay);
}

/* Asking */

static struct reel_error *ask(struct leg *leg, struct reel_supervised *recorder, const struct reel_message *request)
{
	if (recorder->state != REEL_SUPERVISED_RUNNING)
		return reel_error_new(REEL_ERR_SYSTEM, "it is %s%s%s", reel_supervised_state_name(recorder),
				      recorder->last_exit.size ? "; last time: " : "",
				      reel_buffer_string(&recorder->last_exit));
	REEL_LOCAL(reel_buffer) line = { 0 };
	reel_message_begin(&line, request->word);
	reel_message_copy_fields(&line, request, "recorder");
	reel_message_end(&line);
	bool writes_file = reel_message_is(request, "snapshot") || reel_message_is(request, "rotate");
	leg->inquiry.deadline = writes_file ? UINT64_MAX : reel_clock_now(CLOCK_MONOTONIC) + QUICK_ANSWER;
	return reel_inquiry_start(&leg->inquiry, &leg->relay->daemon->poller, recorder->home.folder,
				  REEL_RECORDER_SOCKET, &line, on_answer);
}

static void add_leg(struct reel_relay *relay, struct reel_supervised *recorder, const struct reel_message *request)
{
	struct leg *leg = &relay->legs[relay->count];
	*leg = (struct leg){ .relay = relay, .name = strdup(recorder->config.name) };
	if (!leg->name) {
		relay->failure = relay->failure ? relay->failure : reel_error_nomem();
		return;
	}
	relay->count++;
	REEL_AUTO(reel_error) error = ask(leg, recorder, request);
	if (error)
		take_answer(leg, &(struct reel_reply){ 0 }, error);
	else
		relay->waiting++;
}

struct reel_error *reel_relay_start(struct reel_daemon *daemon, struct reel_call *call,
				    const struct reel_message *request, const struct reel_supervised *only)
{
	REEL_TRY_ALLOC(reel_vec_reserve(&daemon->relays, daemon->relays.count + 1));
	struct reel_relay *relay = malloc(sizeof *relay + daemon->recorders.count * sizeof(struct leg));
	REEL_TRY_ALLOC(relay);
	*relay = (struct reel_relay){
		.daemon = daemon, .call = call, .is_status = reel_message_is(request, "status"), .waiting = 1
	};
	daemon->relays.items[daemon->relays.count++] = relay;
	// A recorder that was stopped on purpose is no failure, unless it is the one that was asked for.
	REEL_EACH(recorder, &daemon->recorders)
		if (only ? *recorder == only : !(*recorder)->is_retired && ((*recorder)->is_wanted || relay->is_status))
			add_leg(relay, *recorder, request);
	if (!relay->count && !relay->failure && !relay->is_status && !reel_message_is(request, "ping"))
		relay->failure = reel_error_new(REEL_ERR_SYSTEM, "the daemon is running no recorder");
	stop_waiting(relay);
	return NULL;
}

void reel_relays_expire(struct reel_daemon *daemon, uint64_t now)
{
	for (size_t i = daemon->relays.count; i--;) {
		struct reel_relay *relay = daemon->relays.items[i];
		relay->waiting++; // Keeps the relay from finishing while this loop still sends.
		for (size_t leg = 0; leg < relay->count; leg++)
			reel_inquiry_expire(&relay->legs[leg].inquiry, now);
		stop_waiting(relay);
	}
}
