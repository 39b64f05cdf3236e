/*
 * Compiles print formats in a child process. They come from the recording, and libtraceevent's parser divides by
 * zero, recurses without limit and leaks on some that no kernel would write. The child sends back plain arrays.
 */
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "os/io.h"
#include "printfmt/program.h"

#define MAX_CHILDREN 16 // After so many deaths, the remaining formats are not tried.
#define MAX_CPU_SECONDS 5
#define MAX_SECONDS 120
#define MAX_PROGRAM_BYTES REEL_MIB(4)
#define NO_MEMORY_STATUS 3

/** Precedes a program's three arrays, and gives their lengths. All are 0 for a format that cannot be used. */
struct lengths {
	size_t terms, steps, text;
};

void reel_program_release(struct reel_program *program)
{
	reel_vec_release(&program->terms);
	reel_vec_release(&program->steps);
	reel_buffer_release(&program->text);
}

/** The parser does not check all of its allocations. */
static void on_fault(int number)
{
	(void)number;
	// NOLINTNEXTLINE(bugprone-signal-handler): reading errno is safe.
	_exit(errno == ENOMEM ? NO_MEMORY_STATUS : 0);
}

/** The child's death is to be quiet: no handler of the parent's, no message and no core dump. */
static void confine(void)
{
	static const int fatal[] = { SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGALRM, SIGPIPE, SIGINT, SIGTERM };
	sigset_t none;
	sigemptyset(&none);
	for (size_t i = 0; i < REEL_COUNT(fatal); i++)
		signal(fatal[i], SIG_DFL);
	signal(SIGSEGV, on_fault);
	sigprocmask(SIG_SETMASK, &none, NULL);
	prctl(PR_SET_DUMPABLE, 0);
	setrlimit(RLIMIT_CPU, &(struct rlimit){ MAX_CPU_SECONDS, MAX_CPU_SECONDS });
	alarm(MAX_SECONDS);
	close(STDOUT_FILENO);
	close(STDERR_FILENO);
}

static _Noreturn void serve(int fd, const struct reel_tracing *tracing,
			    const struct reel_tracepoint *const *tracepoints, size_t count)
{
	fd = fcntl(fd, F_DUPFD, STDERR_FILENO + 1);
	confine();
	struct reel_buffer message = { 0 };
	for (size_t i = 0; i < count; i++) {
		REEL_LOCAL(reel_program) program = { 0 };
		struct lengths lengths = { 0 };
		errno = 0;
		if (reel_program_compile(tracing, tracepoints[i], &program))
			lengths = (struct lengths){ program.terms.count, program.steps.count, program.text.size };
		if (errno == ENOMEM) // The parser has no other way to tell this from a bad format.
			_exit(NO_MEMORY_STATUS);
		reel_buffer_add(&message, &lengths, sizeof lengths);
		reel_buffer_add(&message, program.terms.items, lengths.terms * sizeof(struct reel_term));
		reel_buffer_add(&message, program.steps.items, lengths.steps * sizeof(struct reel_step));
		reel_buffer_add(&message, program.text.data, lengths.text);
		if (reel_io_flush(fd, "pipe", &message))
			_exit(message.failed ? NO_MEMORY_STATUS : 0);
	}
	_exit(0);
}

static bool receive(int fd, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		ssize_t got = read(fd, (char *)data + done, size - done);
		if (got == 0 || (got < 0 && errno != EINTR))
			return false;
		done += got > 0 ? (size_t)got : 0;
	}
	return true;
}

static bool receive_program(int fd, struct reel_program *program, bool *has_memory)
{
	struct lengths lengths;
	if (!receive(fd, &lengths, sizeof lengths) || lengths.terms > REEL_PROGRAM_MAX_TERMS ||
	    lengths.steps > REEL_PROGRAM_MAX_TERMS || lengths.text > MAX_PROGRAM_BYTES)
		return false;
	reel_buffer_fill(&program->text, 0, lengths.text + 1); // So that even an empty text has an address.
	*has_memory = !program->text.failed && reel_vec_resize(&program->terms, lengths.terms) &&
		      reel_vec_resize(&program->steps, lengths.steps);
	return *has_memory && receive(fd, program->terms.items, lengths.terms * sizeof(struct reel_term)) &&
	       receive(fd, program->steps.items, lengths.steps * sizeof(struct reel_step)) &&
	       receive(fd, program->text.data, lengths.text);
}

static bool holds(const struct reel_program *program, struct reel_excerpt text)
{
	return (uint64_t)text.start + text.size <= program->text.size;
}

static bool is_size(unsigned size)
{
	return size == 1 || size == 2 || size == 4 || size == 8;
}

/** A parser that ran wild can send anything, so nothing that is used as an index is taken on trust. */
static bool is_sound(const struct reel_program *program, const struct reel_tracepoint *tracepoint)
{
	for (size_t i = 0; i < program->terms.count; i++) {
		const struct reel_term *term = &program->terms.items[i];
		bool has_table = term->op == REEL_TERM_FLAGS || term->op == REEL_TERM_SYMBOL;
		bool looks_back =
			i ? term->a < i && REEL_MAX(term->b, term->c) < i + has_table : term->op == REEL_TERM_CONSTANT;
		if (term->op >= REEL_TERM_END || !looks_back || !is_size(term->size) || !holds(program, term->text) ||
		    term->field >= tracepoint->field_count)
			return false;
	}
	REEL_EACH(step, &program->steps)
		if (!holds(program, step->text) || (step->conversion && !is_size(step->size)) ||
		    step->style[sizeof step->style - 1] ||
		    REEL_MAX(step->argument, REEL_MAX(step->width, step->precision)) >= program->terms.count)
			return false;
	return true;
}

/** Moves *done past the formats that one child gets through, and past the one that ends it, if any does. */
static struct reel_error *run_child(const struct reel_tracing *tracing,
				    const struct reel_tracepoint *const *tracepoints, size_t count,
				    struct reel_program *programs, size_t *done)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) != 0)
		return reel_error_system(errno, "cannot make a pipe for reading tracepoint formats");
	pid_t child = fork();
	if (child == 0) {
		close(ends[0]);
		serve(ends[1], tracing, tracepoints + *done, count - *done);
	}
	int errnum = errno, status = 0;
	bool has_memory = true;
	close(ends[1]);
	for (bool is_alive = child > 0; is_alive && *done < count; ++*done) {
		is_alive = receive_program(ends[0], &programs[*done], &has_memory);
		if (!is_alive || !is_sound(&programs[*done], tracepoints[*done]))
			reel_program_release(&programs[*done]);
	}
	close(ends[0]);
	if (child < 0)
		return reel_error_system(errnum, "cannot start a process for reading tracepoint formats");
	while (waitpid(child, &status, 0) < 0 && errno == EINTR)
		continue;
	REEL_TRY_ALLOC(has_memory && !(WIFEXITED(status) && WEXITSTATUS(status) == NO_MEMORY_STATUS));
	return NULL;
}

struct reel_error *reel_programs_build(const struct reel_tracing *tracing,
				       const struct reel_tracepoint *const *tracepoints, size_t count,
				       struct reel_program *programs)
{
	size_t done = 0;
	for (unsigned children = 0; done < count && children < MAX_CHILDREN; children++)
		REEL_TRY(run_child(tracing, tracepoints, count, programs, &done));
	return NULL;
}
