/*
 * Threads that block in known ways.
 *
 *   stuck MILLISECONDS SCENE...
 *
 * Each scene is a thread of that name, which waits in the function of that name. The thread `holder` has the locks, and
 * the child `partner` has the file locks and the other ends. It prints "NAME TID" for each, and exits after the time.
 * A wait that returns, as after a signal or a ptrace stop, prints "interrupted".
 */
#include <alloca.h>
#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define SCENE static __attribute__((noinline)) void

static pthread_mutex_t plain = PTHREAD_MUTEX_INITIALIZER, inheriting, robust;
static pthread_rwlock_t shared = PTHREAD_RWLOCK_INITIALIZER;
static pthread_t holding_thread;
static sem_t ready;
static int pipe_ends[2], local_ends[2], connection;
static pid_t partner;
static volatile int sink;

static void require(int condition)
{
	if (!condition) {
		perror("stuck");
		exit(2);
	}
}

static long long now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

SCENE on_mutex(void)
{
	pthread_mutex_lock(&plain);
}

SCENE on_pi_mutex(void)
{
	pthread_mutex_lock(&inheriting);
}

SCENE on_robust(void)
{
	pthread_mutex_lock(&robust);
}

SCENE on_rwlock(void)
{
	pthread_rwlock_rdlock(&shared);
}

SCENE on_flock(void)
{
	flock(open("flocked", O_RDWR), LOCK_EX);
}

SCENE on_fcntl(void)
{
	fcntl(open("fcntled", O_RDWR), F_SETLKW, &(struct flock){ .l_type = F_WRLCK });
}

SCENE on_join(void)
{
	pthread_join(holding_thread, NULL);
}

SCENE on_child(void)
{
	waitpid(-1, NULL, 0);
}

SCENE on_pipe(void)
{
	sink = (int)read(pipe_ends[0], &(char){ 0 }, 1);
}

SCENE on_unix(void)
{
	sink = (int)recv(local_ends[0], &(char){ 0 }, 1, 0);
}

SCENE on_tcp(void)
{
	poll(&(struct pollfd){ .fd = connection, .events = POLLIN }, 1, -1);
}

SCENE in_sleep(void)
{
	sleep(1000);
}

SCENE in_epoll(void)
{
	epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1);
}

SCENE on_condition(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
	pthread_mutex_lock(&lock);
	pthread_cond_wait(&condition, &lock);
}

SCENE on_semaphore(void)
{
	static sem_t semaphore;
	sem_init(&semaphore, 0, 0);
	sem_wait(&semaphore);
}

SCENE recurse(int depth, int blocks)
{
	volatile int locals[25] = { 0 };
	if (depth)
		recurse(depth - 1, blocks);
	else if (blocks)
		on_pipe();
	sink = locals[0];
}

SCENE deep(void)
{
	recurse(1500, 1);
}

/** Its locals are never written, so they still hold the frames of an earlier recursion. */
SCENE fixed_frame(void)
{
	char locals[4000];
	sink = (int)read(pipe_ends[0], locals, 1);
}

SCENE growing_frame(void)
{
	sink = (int)read(pipe_ends[0], alloca(3000 + (size_t)(sink & 8)), 1);
}

SCENE stale_indirect(void)
{
	void (*volatile call)(void) = fixed_frame;
	recurse(40, 0);
	call();
}

SCENE stale_alloca(void)
{
	recurse(40, 0);
	growing_frame();
}

SCENE innocent(long long nanoseconds)
{
	for (long long end = now() + nanoseconds; now() < end;)
		continue;
}

SCENE guilty(void)
{
	for (;;) {
		innocent(20000000);
		usleep(150000);
	}
}

SCENE tiny_waits(void)
{
	for (;;)
		usleep(20);
}

SCENE brief_waits(void)
{
	for (;;)
		usleep(4000);
}

/** Turns of an event loop, which are quick but for one. It prints that one's length. */
SCENE slow_turn(void)
{
	for (int turn = 0;; turn++) {
		poll(NULL, 0, turn == 1 ? 200 : 10);
		long long start = now();
		if (turn == 4 && usleep(200000) == 0)
			printf("turn %lld\n", now() - start);
	}
}

SCENE spinning(void)
{
	innocent(1000000000000);
}

static void *hold(void *unused)
{
	prctl(PR_SET_NAME, "holder");
	printf("holder %d\n", gettid());
	require(!pthread_mutex_lock(&plain) && !pthread_mutex_lock(&inheriting) && !pthread_mutex_lock(&robust) &&
		!pthread_rwlock_wrlock(&shared));
	sem_post(&ready);
	pause();
	return unused;
}

#define ENTRY(name)                                                                                                    \
	{                                                                                                              \
#name, name                                                                                            \
	}

static const struct scene {
	const char *name;
	void (*run)(void);
} scenes[] = {
	ENTRY(on_mutex),    ENTRY(on_pi_mutex),	   ENTRY(on_robust),	ENTRY(on_rwlock),    ENTRY(on_flock),
	ENTRY(on_fcntl),    ENTRY(on_join),	   ENTRY(on_child),	ENTRY(on_pipe),	     ENTRY(on_unix),
	ENTRY(on_tcp),	    ENTRY(in_sleep),	   ENTRY(in_epoll),	ENTRY(on_condition), ENTRY(on_semaphore),
	ENTRY(deep),	    ENTRY(stale_indirect), ENTRY(stale_alloca), ENTRY(guilty),	     ENTRY(tiny_waits),
	ENTRY(brief_waits), ENTRY(slow_turn),	   ENTRY(spinning),
};

static void *play(void *argument)
{
	const struct scene *scene = argument;
	prctl(PR_SET_NAME, scene->name);
	printf("%s %d\n", scene->name, gettid());
	scene->run();
	puts("interrupted");
	return NULL;
}

static void start_partner(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	require(!pipe(pipe_ends) && !socketpair(AF_UNIX, SOCK_STREAM, 0, local_ends) &&
		!bind(listener, (struct sockaddr *)&address, sizeof address) && !listen(listener, 1) &&
		!getsockname(listener, (struct sockaddr *)&address, &(socklen_t){ sizeof address }));
	partner = fork();
	if (!partner) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		prctl(PR_SET_NAME, "partner");
		require(!close(pipe_ends[0]) && !close(local_ends[0]) &&
			!flock(open("flocked", O_RDWR | O_CREAT, 0600), LOCK_EX) &&
			!fcntl(open("fcntled", O_RDWR | O_CREAT, 0600), F_SETLKW,
			       &(struct flock){ .l_type = F_WRLCK }) &&
			accept(listener, NULL, NULL) >= 0 && write(pipe_ends[1], "", 1) == 1);
		pause();
	}
	connection = socket(AF_INET, SOCK_STREAM, 0);
	require(!close(pipe_ends[1]) && !close(local_ends[1]) &&
		!connect(connection, (struct sockaddr *)&address, sizeof address) &&
		read(pipe_ends[0], &(char){ 0 }, 1) == 1);
	printf("partner %d\n", partner);
}

int main(int argc, char **argv)
{
	require(argc > 2);
	setlinebuf(stdout);
	printf("main %d\n", getpid());
	start_partner();
	pthread_mutexattr_t first, second;
	require(!pthread_mutexattr_init(&first) && !pthread_mutexattr_setprotocol(&first, PTHREAD_PRIO_INHERIT) &&
		!pthread_mutexattr_init(&second) && !pthread_mutexattr_setrobust(&second, PTHREAD_MUTEX_ROBUST) &&
		!pthread_mutex_init(&inheriting, &first) && !pthread_mutex_init(&robust, &second) &&
		!sem_init(&ready, 0, 0) && !pthread_create(&holding_thread, NULL, hold, NULL) && !sem_wait(&ready));
	for (int at = 2; at < argc; at++) {
		const struct scene *scene = scenes;
		while (strcmp(scene->name, argv[at]) != 0)
			require(++scene < scenes + sizeof scenes / sizeof *scenes);
		pthread_t thread;
		require(!pthread_create(&thread, NULL, play, (void *)scene));
	}
	poll(NULL, 0, (int)strtol(argv[1], NULL, 10));
	fflush(stdout);
	_exit(0);
}
