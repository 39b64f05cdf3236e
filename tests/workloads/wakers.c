/*
 * Programs whose waits for a CPU, and whose wakers, are known.
 *
 *   spin SECONDS   only spins
 *   hop            runs 3 times for 10 ms on CPU 0 and for 100 ms on CPU 1, where it prints the time
 *   loopback       a thread is woken 20 times through a local UDP socket, by one that a timer wakes
 *   preempted      a real-time thread keeps a spinning one from its CPU for 400 ms
 *   new            a real-time thread keeps its new child from its CPU for 400 ms
 */
#include <netinet/in.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { ROUNDS = 20 };

static double now(void)
{
	struct timespec time;
	clock_gettime(CLOCK_MONOTONIC, &time);
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static void spin(double seconds)
{
	for (double end = now() + seconds; now() < end;)
		continue;
}

static void require(int holds, const char *what)
{
	if (!holds) {
		perror(what);
		exit(1);
	}
}

static void move_to(int cpu)
{
	cpu_set_t set;
	CPU_ZERO(&set);
	CPU_SET(cpu, &set);
	require(!sched_setaffinity(0, sizeof set, &set), "sched_setaffinity");
}

static void hop(void)
{
	for (int i = 0; i < 3; i++) {
		move_to(0);
		spin(0.01);
		move_to(1);
		spin(0.05);
		printf("away%d %.0f\n", i, now() * 1e9);
		spin(0.05);
	}
	move_to(0);
}

static void *receive(void *socket)
{
	printf("receiver %d\n", gettid());
	char byte;
	for (int i = 0; i < ROUNDS; i++)
		require(read(*(int *)socket, &byte, 1) == 1, "read");
	return NULL;
}

static void loopback(void)
{
	struct sockaddr_in address = { .sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK) };
	struct sockaddr *generic = (struct sockaddr *)&address;
	socklen_t size = sizeof address;
	int fd = socket(AF_INET, SOCK_DGRAM, 0);
	require(fd >= 0 && !bind(fd, generic, size) && !getsockname(fd, generic, &size), "socket");
	pthread_t thread;
	require(!pthread_create(&thread, NULL, receive, &fd), "pthread_create");
	printf("sender %d\n", gettid());
	for (int i = 0; i < ROUNDS; i++) {
		usleep(5000);
		require(sendto(fd, "x", 1, 0, generic, size) == 1, "sendto");
	}
	pthread_join(thread, NULL);
}

static void *victim(void *argument)
{
	printf("victim %d\n", gettid());
	spin(0.2);
	return argument;
}

static void starve(int is_new)
{
	pthread_t thread;
	move_to(1);
	if (!is_new) {
		require(!pthread_create(&thread, NULL, victim, NULL), "pthread_create");
		usleep(20000);
	}
	require(!sched_setscheduler(0, SCHED_FIFO | SCHED_RESET_ON_FORK, &(struct sched_param){ 1 }), "SCHED_FIFO");
	if (is_new)
		require(!pthread_create(&thread, NULL, victim, NULL), "pthread_create");
	spin(0.4);
	pthread_join(thread, NULL);
}

int main(int argc, char **argv)
{
	const char *mode = argc > 1 ? argv[1] : "";
	if (!strcmp(mode, "spin") && argc > 2)
		spin(strtod(argv[2], NULL));
	else if (!strcmp(mode, "hop"))
		hop();
	else if (!strcmp(mode, "loopback"))
		loopback();
	else if (!strcmp(mode, "preempted") || !strcmp(mode, "new"))
		starve(!strcmp(mode, "new"));
	else
		return 2;
	return 0;
}
