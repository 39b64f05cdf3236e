#include "cli/console.h"

#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

#include "base/escape.h"
#include "base/units.h"
#include "os/io.h"

#define QUIET_START REEL_MS(500)
#define TERMINAL_INTERVAL REEL_MS(100)
#define LOG_INTERVAL REEL_SECONDS(1)

static struct {
	pthread_mutex_t lock;
	bool forced, line_is_open;
	uint64_t next_update;
	const char *phase;
} console = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void emit(struct reel_buffer *text)
{
	// There is nowhere left to report a failure to write here.
	reel_error_free(reel_io_flush(STDERR_FILENO, "standard error", text));
}

static void close_line(struct reel_buffer *text)
{
	if (console.line_is_open)
		reel_buffer_text(text, "\r\033[K");
	console.line_is_open = false;
}

/*
 * A message may have further lines, such as one that points at a syntax error. They must be indented, so that a
 * name with a line break in it cannot pass for a message of its own.
 */
static void print_message(const char *prefix, const char *message)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	pthread_mutex_lock(&console.lock);
	close_line(&text);
	reel_buffer_text(&text, prefix);
	for (const char *end; (end = strstr(message, "\n ")); message = end + 1) {
		reel_escape_text(&text, message, end - message);
		reel_buffer_char(&text, '\n');
	}
	reel_escape_name(&text, message);
	reel_buffer_char(&text, '\n');
	if (text.failed)
		reel_error_free(reel_io_write(STDERR_FILENO, "", "perfreel: out of memory\n", 24));
	emit(&text);
	pthread_mutex_unlock(&console.lock);
}

static void note(void *context, const char *message)
{
	(void)context;
	print_message("perfreel: ", message);
}

static void draw_progress(const char *phase, uint64_t done, uint64_t total, bool on_terminal)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	close_line(&text);
	reel_buffer_printf(&text, "perfreel: %s: ", phase);
	if (total)
		reel_buffer_printf(&text, "%.0f%% of %s", 100.0 * (double)REEL_MIN(done, total) / (double)total,
				   reel_format_size(total).text);
	else
		reel_buffer_text(&text, reel_format_size(done).text);
	if (!on_terminal)
		reel_buffer_char(&text, '\n');
	console.line_is_open = on_terminal;
	emit(&text);
}

static void progress(void *context, const char *phase, uint64_t done, uint64_t total)
{
	(void)context;
	uint64_t now = reel_clock_now(CLOCK_MONOTONIC);
	pthread_mutex_lock(&console.lock);
	if (!console.next_update)
		console.next_update = now + QUIET_START;
	bool finished = total && done >= total;
	if (now >= console.next_update || (console.forced && (phase != console.phase || finished))) {
		bool on_terminal = isatty(STDERR_FILENO);
		console.next_update = now + (on_terminal ? TERMINAL_INTERVAL : LOG_INTERVAL);
		console.phase = phase;
		if (on_terminal || console.forced)
			draw_progress(phase, done, total, on_terminal);
	}
	pthread_mutex_unlock(&console.lock);
}

static atomic_int interruption;

static void interrupt(int signal_number)
{
	interruption = signal_number;
}

static bool cancelled(void *context)
{
	(void)context;
	return interruption;
}

void reel_console_catch_interrupts(void)
{
	const struct sigaction once = { .sa_handler = interrupt, .sa_flags = SA_RESETHAND | SA_RESTART };
	sigaction(SIGINT, &once, NULL);
	sigaction(SIGTERM, &once, NULL);
}

int reel_console_interruption(void)
{
	return interruption;
}

const struct reel_observer *reel_console(void)
{
	static const struct reel_observer observer = { .note = note, .progress = progress, .cancelled = cancelled };
	return &observer;
}

void reel_console_force_progress(void)
{
	console.forced = true;
}

void reel_console_clear(void)
{
	REEL_LOCAL(reel_buffer) text = { 0 };
	pthread_mutex_lock(&console.lock);
	close_line(&text);
	emit(&text);
	// Results that keep coming are progress enough.
	console.next_update = reel_clock_now(CLOCK_MONOTONIC) + QUIET_START;
	pthread_mutex_unlock(&console.lock);
}

void reel_console_line(const char *format, ...)
{
	REEL_LOCAL(reel_buffer) message = { 0 };
	va_list arguments;
	va_start(arguments, format);
	reel_buffer_vprintf(&message, format, arguments);
	va_end(arguments);
	print_message("", reel_buffer_string(&message));
}
