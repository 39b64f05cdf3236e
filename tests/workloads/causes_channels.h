/* Scenes of causes.c: queues, pipes, sockets and children. */
#pragma once

#include "causes_locks.h"

static void signal_late(void)
{
	guilty_work(length);
	take(0);
	shared->ready++;
	pthread_cond_signal(&condition);
	give(0);
}

static void condvar(void)
{
	thread("culprit", signal_late);
	take(0);
	for (begin(); !shared->ready;)
		pthread_cond_wait(&condition, &locks[0]);
	end();
	give(0);
}

enum { ROUNDS = 100 };
static void answer_slowly(void)
{
	for (int i = 0; i < ROUNDS; i++) {
		sem_wait(&requests);
		guilty_work(length / ROUNDS);
		sem_post(&replies);
	}
}
static void short_waits(void)
{
	thread("culprit", answer_slowly);
	begin();
	for (int i = 0; i < ROUNDS; i++) {
		sem_post(&requests);
		sem_wait(&replies);
	}
	end();
}
/** The worker is busy with another's job when the victim's arrives. */
static void work_off(void)
{
	shared->ready++;
	guilty_work(length);
	sem_wait(&requests);
	innocent_work(MS);
	sem_post(&replies);
}
static void job_queue(void)
{
	thread("culprit", work_off);
	await_ready(1);
	begin();
	sem_post(&requests);
	sem_wait(&replies);
	end();
}
static void serve_sleeping(void)
{
	get(back[1]);
	guilty_sleep(length);
	put(back[1]);
}
static void serve_working(void)
{
	get(back[1]);
	guilty_work(length);
	put(back[1]);
}
static void ask(int fd)
{
	innocent_sleep(10 * MS);
	begin();
	put(fd);
	get(fd);
	end();
}

static void pair(int ends[2], bool is_tcp)
{
	struct sockaddr_in address = { AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	socklen_t size = sizeof address;
	if (!is_tcp) {
		if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends) != 0)
			err(1, "socketpair");
		return;
	}
	int listener = socket(AF_INET, SOCK_STREAM, 0);
	ends[0] = socket(AF_INET, SOCK_STREAM, 0);
	if (bind(listener, (struct sockaddr *)&address, size) != 0 || listen(listener, 1) != 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &size) != 0 ||
	    connect(ends[0], (struct sockaddr *)&address, size) != 0)
		err(1, "loopback");
	ends[1] = accept(listener, NULL, NULL);
	close(listener);
}

static void unix_socket(void)
{
	pair(back, false);
	process("culprit", serve_working);
	ask(back[0]);
}
static void loopback(void)
{
	pair(back, true);
	process("culprit", serve_sleeping);
	ask(back[0]);
}
static void fill_pipe(void)
{
	guilty_work(length);
	put(back[1]);
}
static void pipe_read(void)
{
	if (pipe(back) != 0)
		err(1, "pipe");
	process("culprit", fill_pipe);
	begin();
	get(back[0]);
	end();
}
static void drain_pipe(void)
{
	static char all[1 << 16];
	guilty_sleep(length);
	if (read(back[0], all, sizeof all) < 0)
		err(1, "read");
}

static void pipe_write(void)
{
	static const char page[4096];
	if (pipe(back) != 0)
		err(1, "pipe");
	int size = fcntl(back[1], F_SETPIPE_SZ, sizeof page);
	for (int at = 0; at < size; at += sizeof page)
		if (write(back[1], page, sizeof page) < 0)
			err(1, "write");
	process("culprit", drain_pipe);
	begin();
	put(back[1]);
	end();
}

static void relay(void)
{
	int poller = epoll_create1(0), sources[] = { front[1], back[0], other[1] },
	    targets[] = { back[0], front[1], other[1] };
	for (uint32_t i = 0; i < 3; i++)
		epoll_ctl(poller, EPOLL_CTL_ADD, sources[i], &(struct epoll_event){ EPOLLIN, { .u32 = i } });
	for (struct epoll_event event; shared->ready >= 0;) {
		if (epoll_wait(poller, &event, 1, 100) == 1) {
			get(sources[event.data.u32]);
			put(targets[event.data.u32]);
		}
	}
}

static void other_client(void)
{
	for (; !shared->done; innocent_sleep(7 * MS)) {
		put(other[0]);
		get(other[0]);
	}
	shared->ready = -1;
	put(other[0]);
}

static void proxy_over(bool is_tcp)
{
	pair(front, is_tcp);
	pair(back, is_tcp);
	pair(other, is_tcp);
	process("culprit", serve_sleeping);
	process("proxy", relay);
	process("client", other_client);
	innocent_sleep(50 * MS);
	ask(front[0]);
}

static void proxy(void)
{
	proxy_over(false);
}
static void tcp_proxy(void)
{
	proxy_over(true);
}
static void just_work(void)
{
	guilty_work(length);
}
static void just_sleep(void)
{
	guilty_sleep(length);
}
static void middle(void)
{
	waitpid(process("culprit", just_sleep), NULL, 0);
}
static void child(void)
{
	begin();
	waitpid(process("culprit", just_work), NULL, 0);
	end();
}
static void grandchild(void)
{
	begin();
	waitpid(process("middle", middle), NULL, 0);
	end();
}
static void join(void)
{
	begin();
	thread("culprit", just_work);
	pthread_join(threads[--thread_count], NULL);
	end();
}
