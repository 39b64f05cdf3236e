/* Scenes of causes.c: locks. */
#pragma once

#include "causes_stage.h"

NAMED static void take(int lock)
{
	pthread_mutex_lock(&locks[lock]);
	KEEP_FRAME();
}
static void give(int lock)
{
	pthread_mutex_unlock(&locks[lock]);
}
static void suffer_lock(int ready, int lock)
{
	await_ready(ready);
	begin();
	take(lock);
	end();
	give(lock);
}
static void hold_working(void)
{
	take(0);
	shared->ready++;
	guilty_work(length);
	give(0);
}
static void hold_sleeping(void)
{
	take(0);
	shared->ready++;
	guilty_sleep(length);
	give(0);
}
static void mutex_running(void)
{
	thread("culprit", hold_working);
	suffer_lock(1, 0);
}
static void mutex_sleeping(void)
{
	thread("culprit", hold_sleeping);
	suffer_lock(1, 0);
}
static void queue_up(void)
{
	await_ready(1);
	shared->ready++;
	take(0);
	give(0);
}
static void mutex_queue(void)
{
	thread("culprit", hold_sleeping);
	thread("queuer", queue_up);
	thread("queuer", queue_up);
	await_ready(3);
	innocent_sleep(5 * MS);
	suffer_lock(3, 0);
}
static void hold_second(void)
{
	await_ready(1);
	take(1);
	shared->ready++;
	take(0);
	give(0);
	give(1);
}
static void hold_third(void)
{
	await_ready(2);
	take(2);
	shared->ready++;
	take(1);
	give(1);
	give(2);
}
static void mutex_chain(void)
{
	thread("culprit", hold_sleeping);
	thread("second", hold_second);
	thread("third", hold_third);
	suffer_lock(3, 2);
}
/** The holder is slow itself, and then waits briefly for another lock, whose holder has been asleep for longer. */
static void hold_other(void)
{
	take(1);
	shared->ready++;
	innocent_sleep(length + length / 5);
	give(1);
}
static void hold_then_wait(void)
{
	await_ready(1);
	take(0);
	shared->ready++;
	guilty_sleep(length);
	take(1);
	give(1);
	give(0);
}
static void mutex_brush(void)
{
	thread("other", hold_other);
	thread("culprit", hold_then_wait);
	suffer_lock(2, 0);
}
static void write_table(void)
{
	pthread_rwlock_wrlock(&table);
	shared->ready++;
	guilty_work(length);
	pthread_rwlock_unlock(&table);
}
static void rwlock(void)
{
	thread("culprit", write_table);
	await_ready(1);
	begin();
	pthread_rwlock_rdlock(&table);
	end();
	pthread_rwlock_unlock(&table);
}

static bool try_for(uint64_t ns)
{
	uint64_t until = now(CLOCK_REALTIME) + ns;
	return !pthread_mutex_timedlock(
		&locks[0], &(struct timespec){ (time_t)(until / (1000 * MS)), (long)(until % (1000 * MS)) });
}

static void hold_long(void)
{
	take(0);
	shared->ready++;
	guilty_sleep(200 * MS);
	give(0);
}
static void timed_pieces(void)
{
	thread("culprit", hold_long);
	await_ready(1);
	begin();
	while (!try_for(80 * MS))
		continue;
	end();
	give(0);
}
static void hold_longer(void)
{
	take(0);
	shared->ready++;
	guilty_sleep(700 * MS);
	give(0);
}
static void long_timed_pieces(void)
{
	thread("culprit", hold_longer);
	await_ready(1);
	begin();
	while (!try_for(150 * MS))
		continue;
	end();
	give(0);
}

static void hold_flock(void)
{
	flock(scratch(0), LOCK_EX);
	shared->ready++;
	guilty_sleep(length);
}
static void file_lock(void)
{
	process("culprit", hold_flock);
	await_ready(1);
	int fd = scratch(0);
	begin();
	flock(fd, LOCK_EX);
	end();
	close(fd);
}
static void hold_record(void)
{
	if (lockf(scratch(0), F_LOCK, 0) == 0)
		shared->ready++;
	guilty_work(length);
}
static void record_lock(void)
{
	process("culprit", hold_record);
	await_ready(1);
	int fd = scratch(0);
	begin();
	if (lockf(fd, F_LOCK, 0) == 0)
		end();
	close(fd);
}
