#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/suggest.h"
#include "base/units.h"
#include "cli/console.h"
#include "cli/options.h"
#include "control/control_socket.h"
#include "daemon/status_text.h"
#include "os/io.h"
#include "os/path.h"

#define UNSET UINT64_MAX
/** For the commands that wait for no file and no process. */
#define QUICK_TIMEOUT REEL_SECONDS(15)

extern const struct reel_command reel_command_ctl;

struct ctl {
	const char *socket, *recorder, *output;
	unsigned pid;
	bool json, prometheus;
	uint64_t after, timeout;
};

static const struct reel_option options[] = {
	{ 'r', "recorder", "NAME", reel_option_string, offsetof(struct ctl, recorder),
	  "only this one of the daemon's recorders" },
	{ 0, "session", "NAME", reel_option_string, offsetof(struct ctl, recorder), NULL },
	{ 'p', "pid", "PID", reel_option_unsigned, offsetof(struct ctl, pid), "the recorder or daemon with this pid" },
	{ 'o', "output", "FILE", reel_option_string, offsetof(struct ctl, output),
	  "the recorder that was given this -o" },
	{ 's', "socket", "PATH", reel_option_string, offsetof(struct ctl, socket),
	  "a recorder's --socket, or the daemon's base folder (default: $PERFREEL_SOCKET)" },
	{ 0, "after", "TIME", reel_option_duration, offsetof(struct ctl, after),
	  "snapshot: also record this much longer" },
	{ 0, "timeout", "TIME", reel_option_duration, offsetof(struct ctl, timeout),
	  "give up after this long; 0 never does" },
	{ 0, "json", NULL, reel_option_flag, offsetof(struct ctl, json), "print one JSON object" },
	{ 0, "prometheus", NULL, reel_option_flag, offsetof(struct ctl, prometheus),
	  "status: print Prometheus's text format" },
	{ 0 },
};

static const struct verb {
	const char *word;
	const char *field; // That the words after it go into; or NULL.
	bool is_slow;
} verbs[] = {
	{ "status", NULL, false }, { "snapshot", "reason", true }, { "rotate", NULL, true },
	{ "mark", "text", false }, { "enable", "event", false },   { "disable", "event", false },
	{ "ping", NULL, false },   { "stop", NULL, true },	   { "start", NULL, true },
	{ "reload", NULL, true },
};

static struct reel_error *find_verb(const char *word, const struct verb **verb)
{
	struct reel_suggestion suggestion = { .word = word };
	for (*verb = verbs; *verb < verbs + REEL_COUNT(verbs); ++*verb) {
		if (!strcmp((*verb)->word, word))
			return NULL;
		reel_suggestion_offer(&suggestion, (*verb)->word);
	}
	if (suggestion.best)
		return reel_error_new(REEL_ERR_USAGE, "ctl has no command '%s'; did you mean '%s'?", word,
				      suggestion.best);
	return reel_error_new(REEL_ERR_USAGE, "ctl has no command '%s'; 'perfreel ctl --help' lists them", word);
}

static struct reel_error *build_request(const struct ctl *ctl, const struct verb *verb,
					const struct reel_words_list *words, struct reel_buffer *request)
{
	if (words->count > 1 && !verb->field)
		return reel_error_new(REEL_ERR_USAGE, "'%s' takes no argument; name a recorder with -r", verb->word);
	if (words->count < 2 && !strcmp(verb->word, "mark"))
		return reel_error_new(REEL_ERR_USAGE, "'mark' needs a text");
	if (ctl->prometheus && (verb != verbs || ctl->json))
		return reel_error_new(REEL_ERR_USAGE, "--prometheus goes with 'status', and not with --json");
	REEL_LOCAL(reel_buffer) text = { 0 };
	for (size_t i = 1; i < words->count; i++)
		reel_buffer_printf(&text, "%s%s", i > 1 ? " " : "", words->items[i]);
	reel_message_begin(request, verb->word);
	reel_message_text(request, "recorder", ctl->recorder);
	if (words->count > 1)
		reel_message_text(request, verb->field, reel_buffer_string(&text));
	if (ctl->after != UNSET)
		reel_message_number(request, "after_ns", ctl->after);
	reel_message_end(request);
	return reel_buffer_check(&text);
}

/* Whom to ask */

static struct reel_error *ask_status(const char *socket, struct reel_reply *reply)
{
	REEL_LOCAL(reel_buffer) request = { 0 };
	reel_message_begin(&request, "status");
	reel_message_end(&request);
	return reel_client_call(socket, &request, QUICK_TIMEOUT, reply);
}

/** An output need not exist yet, so its folder and its name are compared. */
static bool is_same_output(const char *absolute, const char *typed)
{
	REEL_AUTO_FREE char *a = strdup(absolute);
	REEL_AUTO_FREE char *b = reel_path_absolute(typed);
	char *a_name = a ? strrchr(a, '/') : NULL, *b_name = b ? strrchr(b, '/') : NULL;
	if (!a_name || !b_name || strcmp(a_name, b_name) != 0)
		return false;
	a_name[1] = b_name[1] = '\0';
	struct stat a_folder, b_folder;
	return !stat(a, &a_folder) && !stat(b, &b_folder) && a_folder.st_dev == b_folder.st_dev &&
	       a_folder.st_ino == b_folder.st_ino;
}

static bool is_meant(const struct ctl *ctl, const struct reel_socket_found *found)
{
	if (ctl->pid)
		return found->pid == (pid_t)ctl->pid;
	if (!ctl->output && !ctl->recorder)
		return true;
	REEL_LOCAL(reel_reply) reply = { 0 };
	REEL_AUTO(reel_error) silent = ask_status(found->path, &reply);
	REEL_EACH(line, &reply.lines) {
		const char *name = reel_message_get(line, "recorder"); // Without a daemon, this is the output's path.
		if (name &&
		    (ctl->output ? *name == '/' && is_same_output(name, ctl->output) : !strcmp(name, ctl->recorder)))
			return true;
	}
	return false;
}

static struct reel_error *ambiguous(const struct reel_sockets *sockets)
{
	REEL_LOCAL(reel_buffer) list = { 0 };
	REEL_EACH(found, &sockets->found) {
		REEL_LOCAL(reel_reply) reply = { 0 };
		REEL_AUTO(reel_error) silent = ask_status(found->path, &reply);
		const struct reel_message *line = reply.lines.count ? reply.lines.items : NULL;
		const char *base = line ? reel_message_get(line, "base") : NULL;
		const char *place = base ? base : line ? reel_message_get(line, "output") : NULL;
		reel_buffer_printf(&list, "\n  -p %-8d %s", found->pid,
				   base	 ? "the daemon in " :
				   place ? "the recorder of " :
					   "");
		reel_escape_text(&list, place ? place : "", place ? strlen(place) : 0);
	}
	return reel_error_new(REEL_ERR_USAGE, "several are running; choose one:%s", reel_buffer_string(&list));
}

static struct reel_error *use_path(const char *path, struct reel_sockets *sockets)
{
	struct stat status;
	bool is_folder = !stat(path, &status) && S_ISDIR(status.st_mode);
	REEL_TRY_ALLOC(reel_vec_reserve(&sockets->found, 1));
	struct reel_socket_found found = { 0 };
	REEL_TRY_ALLOC(asprintf(&found.path, "%s%s", path, is_folder ? "/" REEL_DAEMON_SOCKET : "") >= 0);
	sockets->found.items[sockets->found.count++] = found;
	return NULL;
}

static struct reel_error *choose(const struct ctl *ctl, struct reel_sockets *sockets)
{
	const char *preset = ctl->pid || ctl->output ? NULL : getenv("PERFREEL_SOCKET");
	if (ctl->socket || (preset && *preset))
		return use_path(ctl->socket ? ctl->socket : preset, sockets);
	REEL_TRY(reel_socket_find(sockets));
	size_t running = sockets->found.count, kept = 0;
	REEL_EACH(found, &sockets->found) {
		// With only one daemon, let it answer a wrong -r: it lists its recorders.
		if ((running == 1 && !ctl->pid && !ctl->output) || is_meant(ctl, found))
			sockets->found.items[kept++] = *found;
		else
			free(found->path);
	}
	sockets->found.count = kept;
	if (!running)
		return reel_error_new(
			REEL_ERR_SYSTEM,
			"no recorder or daemon is running that this user may control; 'record' listens if it has "
			"--window, --switch-output or --trigger, and one with --socket must be named with --socket");
	if (!kept)
		return reel_error_new(REEL_ERR_SYSTEM,
				      "no running recorder matches; 'perfreel ctl status' shows them all");
	return NULL;
}

/* The command */

static struct reel_error *show(const struct ctl *ctl, const struct verb *verb, const struct reel_reply *reply,
			       const struct reel_error *outcome)
{
	REEL_LOCAL(reel_buffer) out = { 0 };
	if (ctl->json)
		reel_status_text_json(reply, verb == verbs, outcome, &out);
	else if (ctl->prometheus)
		reel_status_text_prometheus(reply, &out);
	else
		reel_status_text_print(reply, &out);
	REEL_EACH(line, &reply->lines) {
		const char *name = reel_message_get(line, "recorder"), *message = reel_message_get(line, "message");
		// The outcome quotes one of the failures.
		if (reel_message_is(line, "failure") && name && message &&
		    !(outcome && !strncmp(outcome->message, name, strlen(name)) &&
		      outcome->message[strlen(name)] == ':'))
			reel_note(reel_console(), "%s: %s", name, message);
	}
	return reel_io_flush(STDOUT_FILENO, "standard output", &out);
}

static struct reel_error *call(const struct ctl *ctl, const struct verb *verb, const struct reel_buffer *request,
			       struct reel_reply *reply)
{
	REEL_LOCAL(reel_sockets) sockets = { 0 };
	REEL_TRY(choose(ctl, &sockets));
	// Only a command that changes nothing goes to every recorder.
	if (sockets.found.count > 1 && verb != verbs)
		return ambiguous(&sockets);
	uint64_t timeout = ctl->timeout != UNSET ? ctl->timeout : verb->is_slow ? 0 : QUICK_TIMEOUT;
	struct reel_error *outcome = NULL;
	REEL_EACH(found, &sockets.found) {
		if (outcome)
			reel_note(reel_console(), "%s", outcome->message);
		reel_error_free(outcome);
		outcome = reel_client_call(found->path, request, timeout, reply);
	}
	return outcome;
}

static struct reel_error *run(int argc, char **argv, int *status)
{
	struct ctl ctl = { .after = UNSET, .timeout = UNSET };
	struct reel_words_list words = { 0 };
	REEL_AUTO(reel_error) error = reel_options_parse(
		&reel_command_ctl, &(struct reel_option_group){ "Options", options, &ctl }, 1, argc, argv, &words);
	REEL_AUTO_FREE const char **owned_words = words.items;
	const struct verb *verb;
	REEL_LOCAL(reel_buffer) request = { 0 };
	REEL_TRY(REEL_TAKE(error));
	REEL_TRY(find_verb(words.count ? owned_words[0] : "status", &verb));
	REEL_TRY(build_request(&ctl, verb, &words, &request));

	REEL_LOCAL(reel_reply) reply = { 0 };
	error = call(&ctl, verb, &request, &reply);
	REEL_TRY(show(&ctl, verb, &reply, error));
	*status = EXIT_SUCCESS;
	return REEL_TAKE(error);
}

const struct reel_command reel_command_ctl = {
	.name = "ctl",
	.summary = "talk to a running recorder or to the daemon",
	.usage = "[OPTIONS] [COMMAND]",
	.details =
		"Commands:\n"
		"  status             coverage, memory, rate, losses, snapshots and the last error (the default)\n"
		"  snapshot [REASON]  save the window; returns once the file is complete, and prints its path\n"
		"  rotate             complete the current file and print its path\n"
		"  mark TEXT          put a note into the recording, at this moment\n"
		"  enable [EVENT]     turn events on\n"
		"  disable [EVENT]    turn events off\n"
		"  ping               succeed if it answers\n"
		"  stop               finish all files and end; with -r, only that recorder\n"
		"  start              daemon: start the recorders that are stopped or waiting\n"
		"  reload             daemon: read the configuration again\n\n"
		"If only one recorder or daemon is running, ctl finds it: no option is needed. With several, 'status'\n"
		"shows them all, and other commands need -p, -o or -r. 'record' listens whenever it has --window,\n"
		"--switch-output or a trigger. One that was given --socket PATH is reached with --socket PATH.",
	.examples = "perfreel record -a -g --window 30s &\n"
		    "perfreel ctl mark 'deploy started'\n"
		    "perfreel report -i \"$(perfreel ctl snapshot)\"\n"
		    "perfreel ctl -r web snapshot --after 2s      # one of the daemon's recorders\n"
		    "perfreel ctl status --prometheus\n",
	.run = run,
};
