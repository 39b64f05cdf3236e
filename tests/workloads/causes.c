/*
 * Stalls with planted causes, among idle threads and a busy bystander. `causes SCENE...` plays each in turn, and
 * prints "SCENE VICTIM CULPRIT START END" with thread ids and CLOCK_MONOTONIC nanoseconds. The culprit's time is spent
 * under guilty_work or guilty_sleep, except where the victim itself waits.
 */
#include "causes_channels.h"
#include "causes_locks.h"

/* The victim alone */

static void running(void)
{
	begin();
	innocent_sleep(length / 10);
	guilty_work(length);
	end();
}
static void sleeping(void)
{
	begin();
	innocent_work(length / 10);
	guilty_sleep(length);
	end();
}
static void hog(void)
{
	pin();
	shared->ready++;
	while (!shared->done)
		innocent_work(MS);
}
static void pinned_sleeper(void)
{
	pin();
	await_ready(1);
	sleeping();
}
/** The timer's interrupt hits the other thread. */
static void interrupted(void)
{
	thread("hog", hog);
	thread("victim", pinned_sleeper);
}
static void guilty_hog(void)
{
	pin();
	shared->ready++;
	while (!shared->done && !(shared->start && now(CLOCK_MONOTONIC) > shared->start + length))
		guilty_work(MS);
}

static void starved(void)
{
	pin();
	await_ready(1);
	setpriority(PRIO_PROCESS, gettid(), 19);
	begin();
	while (now(CLOCK_MONOTONIC) < shared->start + length)
		innocent_work(MS / 10);
	end();
}

static void starvation(void)
{
	thread("culprit", guilty_hog);
	thread("victim", starved);
}
static void stop_self(void)
{
	shared->culprit = gettid();
	begin();
	raise(SIGSTOP);
	end();
}

static void stopped(void)
{
	pid_t child = process("victim", stop_self);
	waitpid(child, NULL, WUNTRACED);
	innocent_sleep(length);
	kill(child, SIGCONT);
}

static void ignore(int number)
{
	(void)number;
}
static void end_soon(void)
{
	innocent_sleep(length * 2);
}
static void post_late(void)
{
	guilty_sleep(length * 3);
	sem_post(&replies);
}
static void write_late(void)
{
	guilty_sleep(length * 3);
	put(back[1]);
}
/** The end of an innocent child interrupts the wait, after most of it. */
static void signalled(bool is_on_pipe)
{
	sigaction(SIGCHLD, &(struct sigaction){ .sa_handler = ignore, .sa_flags = SA_RESTART }, NULL);
	process("innocent", end_soon);
	if (is_on_pipe && pipe(back) != 0)
		err(1, "pipe");
	if (is_on_pipe)
		process("culprit", write_late);
	else
		thread("culprit", post_late);
	begin();
	if (is_on_pipe)
		get(back[0]);
	else
		sem_wait(&replies);
	end();
	signal(SIGCHLD, SIG_DFL);
}
static void signalled_pipe(void)
{
	signalled(true);
}
static void signalled_futex(void)
{
	signalled(false);
}

static void disk(void)
{
	int fd = scratch(0);
	shared->culprit = gettid();
	for (begin(); now(CLOCK_MONOTONIC) < shared->start + length; fsync(fd))
		put(fd);
	end();
	close(fd);
}

static void page_fault(void)
{
	enum { SIZE = 4 << 20, PAGE = 1 << 16 };
	static const char block[PAGE] = { 1 };
	int fd = scratch(0);
	for (size_t at = 0; at < SIZE; at += PAGE)
		if (write(fd, block, PAGE) != PAGE)
			err(1, "write");
	fsync(fd);
	shared->culprit = gettid();
	for (begin(); now(CLOCK_MONOTONIC) < shared->start + length;) {
		posix_fadvise(fd, 0, SIZE, POSIX_FADV_DONTNEED);
		volatile char *pages = mmap(NULL, SIZE, PROT_READ, MAP_SHARED, fd, 0);
		madvise((void *)pages, SIZE, MADV_RANDOM);
		for (size_t at = 0; at < SIZE; at += PAGE)
			(void)pages[at];
		munmap((void *)pages, SIZE);
	}
	end();
	close(fd);
}

NAMED void request(int id)
{
	innocent_work(MS / 4);
	if (id == 13)
		guilty_sleep(length * 2);
}

static void requests_of_which_one_is_slow(void)
{
	for (int id = 0; id < 20; id++)
		request(id);
}

/* These never end: they print their line once they are stuck. */

static void stay(const char *scene)
{
	await_ready(2);
	innocent_sleep(50 * MS);
	printf("%s %d %d 0 0\n", scene, shared->victim, shared->culprit);
	fflush(stdout);
	for (;;)
		pause();
}

NAMED static void left_then_right(void)
{
	shared->victim = gettid();
	take(0);
	shared->ready++;
	await_ready(2);
	take(1);
	KEEP_FRAME();
}
NAMED static void right_then_left(void)
{
	shared->culprit = gettid();
	take(1);
	shared->ready++;
	await_ready(2);
	take(0);
	KEEP_FRAME();
}
static void deadlock(void)
{
	thread("victim", left_then_right);
	thread("culprit", right_then_left);
	stay("deadlock");
}
static void hold_forever(void)
{
	take(0);
	shared->ready++;
	guilty_sleep(1000000 * MS);
}
static void wait_forever(void)
{
	await_ready(1);
	shared->victim = gettid();
	shared->ready++;
	take(0);
}
static void still_held(void)
{
	thread("culprit", hold_forever);
	thread("victim", wait_forever);
	stay("still_held");
}

static void give_up(void)
{
	innocent_sleep(2 * length);
	printf("given_up %d %d 0 0\n", shared->victim, shared->culprit);
	exit(0);
}
/** A watchdog ends the process, which wakes every thread. */
static void given_up(void)
{
	thread("culprit", hold_forever);
	thread("victim", wait_forever);
	await_ready(2);
	thread("watchdog", give_up);
}

/* The stage */

static void idle(void)
{
	static sem_t never;
	sem_init(&never, 0, 0);
	sem_wait(&never);
}
static void ticker(void)
{
	for (;;)
		innocent_sleep(33 * MS);
}
static void bystander(void)
{
	for (;; innocent_sleep(6 * MS))
		innocent_work(2 * MS);
}

static void exit_among(void (*company)(void))
{
	thread("company", company);
	guilty_sleep(length);
}
static void exit_among_ticks(void)
{
	exit_among(ticker);
}
static void exit_among_work(void)
{
	exit_among(hog);
}
/** Any of the child's threads may be the last, which wakes the parent. */
static void await_threaded(void (*function)(void))
{
	begin();
	waitpid(process("culprit", function), NULL, 0);
	end();
}
static void ticking_child(void)
{
	await_threaded(exit_among_ticks);
}
static void busy_child(void)
{
	await_threaded(exit_among_work);
}

#define SCENE(name)                                                                                                    \
	{                                                                                                              \
#name, name                                                                                            \
	}
static const struct {
	const char *name;
	void (*play)(void);
} scenes[] = { SCENE(running),
	       SCENE(sleeping),
	       SCENE(interrupted),
	       SCENE(starvation),
	       SCENE(stopped),
	       SCENE(disk),
	       SCENE(page_fault),
	       SCENE(mutex_running),
	       SCENE(mutex_sleeping),
	       SCENE(mutex_queue),
	       SCENE(mutex_chain),
	       SCENE(mutex_brush),
	       SCENE(rwlock),
	       SCENE(timed_pieces),
	       SCENE(long_timed_pieces),
	       SCENE(file_lock),
	       SCENE(record_lock),
	       SCENE(condvar),
	       SCENE(short_waits),
	       SCENE(job_queue),
	       SCENE(unix_socket),
	       SCENE(loopback),
	       SCENE(pipe_read),
	       SCENE(pipe_write),
	       SCENE(proxy),
	       SCENE(tcp_proxy),
	       SCENE(child),
	       SCENE(grandchild),
	       SCENE(join),
	       SCENE(requests_of_which_one_is_slow),
	       SCENE(deadlock),
	       SCENE(still_held),
	       SCENE(given_up),
	       SCENE(signalled_pipe),
	       SCENE(signalled_futex),
	       SCENE(ticking_child),
	       SCENE(busy_child) };

int main(int argc, char **argv)
{
	shared = mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	if (shared == MAP_FAILED)
		err(1, "mmap");
	sem_init(&requests, 0, 0);
	sem_init(&replies, 0, 0);
	const char *ms = getenv("CAUSES_MS");
	length = ms ? strtoull(ms, NULL, 10) * MS : length;
	thread("idle", idle);
	thread("ticker", ticker);
	thread("bystander", bystander);
	thread_count = 0;
	for (int i = 1; i < argc; i++) {
		size_t at = 0;
		while (strcmp(scenes[at].name, argv[i]) != 0)
			if (++at == sizeof scenes / sizeof *scenes)
				errx(2, "there is no scene %s", argv[i]);
		memset(shared, 0, sizeof *shared);
		scenes[at].play();
		while (thread_count)
			pthread_join(threads[--thread_count], NULL);
		while (wait(NULL) > 0)
			continue;
		printf("%s %d %d %llu %llu\n", argv[i], shared->victim, shared->culprit,
		       (unsigned long long)shared->start, (unsigned long long)shared->end);
		fflush(stdout);
	}
	unlink("causes.scratch");
	return 0;
}
