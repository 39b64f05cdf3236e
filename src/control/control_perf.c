#include "control/control_perf.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/units.h"
#include "os/io.h"

enum { MAX_COMMAND = 256, READ_SIZE = 1024 };

struct reel_perf_control {
	struct reel_polled commands;
	int ack; // Owned; or -1.
	struct reel_perf_control_target target;
	struct reel_poller *poller; // Borrowed.
	char command[MAX_COMMAND];
	size_t length; // Counts on past the end of `command`.
};

/* Commands */

/** Only if it cannot block: a peer that reads no replies must not stop the recorder. */
static void acknowledge(const struct reel_perf_control *control)
{
	static const char reply[] = "ack\n"; // perf sends the NUL too.
	struct pollfd room = { .fd = control->ack, .events = POLLOUT };
	if (poll(&room, 1, 0) == 1 && room.revents == POLLOUT)
		reel_error_free(reel_io_write(control->ack, "--control", reply, sizeof reply));
}

static void list_events(const struct reel_perf_control *control)
{
	REEL_EACH(event, &reel_recorder_meta(control->target.recorder)->events)
		reel_note(control->target.observer, "%s", (*event)->name);
}

/** False if the command is unknown. */
static bool obey(struct reel_perf_control *control, const char *word, const char *argument, struct reel_error **error)
{
	if (!strcmp(word, "enable") || !strcmp(word, "disable"))
		*error = reel_triggers_enable(control->target.triggers, argument, *word == 'e');
	else if (!strcmp(word, "snapshot"))
		*error = reel_triggers_request(
			control->target.triggers,
			&(struct reel_trigger_request){ .kind = REEL_FACT_CONTROL, .after = REEL_UNSET });
	else if (!strcmp(word, "evlist"))
		list_events(control);
	else if (!strcmp(word, "stop"))
		reel_recorder_stop(control->target.recorder);
	else
		return !strcmp(word, "ping");
	return true;
}

static void end_command(struct reel_perf_control *control)
{
	size_t length = control->length;
	control->length = 0;
	if (length >= MAX_COMMAND) {
		reel_note(control->target.observer, "--control: ignoring a command of %zu bytes", length);
		return;
	}
	control->command[length] = '\0';
	char *rest;
	const char *word = strtok_r(control->command, " \t\r", &rest);
	struct reel_error *error = NULL;
	if (!word)
		return;
	// As in perf, an unknown command gets no reply, and one that fails does.
	if (!obey(control, word, strtok_r(NULL, " \t\r", &rest), &error)) {
		reel_note(control->target.observer, "--control: ignoring the unknown command '%s'", word);
		return;
	}
	if (error)
		reel_recorder_report(control->target.recorder, reel_error_context(error, "--control: %s", word));
	acknowledge(control);
}

static void commands_ready(struct reel_polled *polled, short revents)
{
	(void)revents;
	struct reel_perf_control *control = REEL_CONTAINER(polled, struct reel_perf_control, commands);
	char bytes[READ_SIZE];
	ssize_t got = read(polled->fd, bytes, sizeof bytes);
	for (ssize_t i = 0; i < got; i++) {
		if (bytes[i] == '\n' || bytes[i] == '\0')
			end_command(control);
		else if (control->length++ < MAX_COMMAND)
			control->command[control->length - 1] = bytes[i];
	}
	if (got == 0 || (got < 0 && errno != EAGAIN && errno != EINTR)) {
		end_command(control);
		reel_poller_close(control->poller, polled);
	}
}

/* Opening */

struct channel {
	bool is_fifo;
	char *commands;	 // Owned.
	const char *ack; // Inside `commands`; or NULL.
};

static void channel_release(struct channel *channel)
{
	free(channel->commands);
}

static struct reel_error *parse(const char *text, struct channel *channel)
{
	channel->is_fifo = !strncmp(text, "fifo:", strlen("fifo:"));
	bool is_known = channel->is_fifo || !strncmp(text, "fd:", strlen("fd:"));
	REEL_TRY_ALLOC(channel->commands = strdup(is_known ? strchr(text, ':') + 1 : ""));
	char *rest = channel->commands;
	strsep(&rest, ",");
	channel->ack = rest && *rest ? rest : NULL;
	if (!*channel->commands)
		return reel_error_new(REEL_ERR_USAGE,
				      "--control takes fifo:CTL[,ACK] or fd:CTL[,ACK], not '%s'; "
				      "for the socket of 'perfreel ctl', use --socket",
				      text);
	return NULL;
}

struct reel_error *reel_perf_control_check(const char *text)
{
	REEL_LOCAL(channel) channel = { 0 };
	return parse(text, &channel);
}

static struct reel_error *open_end(const struct channel *channel, const char *name, int *fd)
{
	if (!channel->is_fifo) {
		uint64_t number;
		REEL_TRY(reel_parse_number(name, INT_MAX, &number));
		*fd = fcntl((int)number, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
		return *fd < 0 ? reel_error_system(errno, "descriptor %s", name) : NULL;
	}
	struct stat status;
	if (stat(name, &status) || !S_ISFIFO(status.st_mode))
		return reel_error_new(REEL_ERR_SYSTEM, "%s is not a FIFO; make it with mkfifo", name);
	// For both directions, so that it neither waits for a peer nor ends when one leaves.
	*fd = open(name, O_RDWR | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
	if (*fd < 0)
		return reel_error_system(errno, "cannot open %s", name);
	if (fstat(*fd, &status) || !S_ISFIFO(status.st_mode))
		return reel_error_new(REEL_ERR_SYSTEM, "%s was replaced while it was being opened", name);
	return NULL;
}

static struct reel_error *open_channel(struct reel_perf_control *control, const struct channel *channel)
{
	REEL_TRY(open_end(channel, channel->commands, &control->commands.fd));
	if (channel->ack)
		REEL_TRY(open_end(channel, channel->ack, &control->ack));
	return reel_poller_set(control->poller, &control->commands, POLLIN);
}

struct reel_error *reel_perf_control_open(const char *text, const struct reel_perf_control_target *target,
					  struct reel_poller *poller, struct reel_perf_control **control)
{
	REEL_LOCAL(channel) channel = { 0 };
	REEL_TRY(parse(text, &channel));
	REEL_TRY_ALLOC(*control = malloc(sizeof **control));
	**control = (struct reel_perf_control){
		.commands = { .fd = -1, .ready = commands_ready },
		.ack = -1,
		.target = *target,
		.poller = poller,
	};
	struct reel_error *error = open_channel(*control, &channel);
	if (!error)
		return NULL;
	reel_perf_control_free(REEL_TAKE(*control));
	return reel_error_context(error, "--control");
}

void reel_perf_control_free(struct reel_perf_control *control)
{
	if (!control)
		return;
	reel_poller_close(control->poller, &control->commands);
	reel_auto_close(&control->ack);
	free(control);
}
