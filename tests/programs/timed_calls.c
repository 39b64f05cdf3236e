/* Leaves work() in every way that C has. It prints a sum that depends on each call reaching its own caller. */
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdlib.h>
#include <ucontext.h>
#include <unistd.h>

#include "timed_calls.h"

enum { STACK_SIZE = 1 << 16, COROUTINES = 3 };
enum mode { PLAIN, RECURSE, JUMP, GUARD, YIELD, SIGNAL, TAIL, INDIRECT, RARE };

static jmp_buf landing;
static long long jumped_at;
static ucontext_t coroutines[COROUTINES], *scheduler;
static int current;
static long total;

long work(int id, enum mode mode, int depth);

static long call(enum mode mode, int depth)
{
	int id = new_call();
	long result = work(id, mode, depth);
	timings[id].after = now();
	return result;
}

__attribute__((noinline)) long finish(int id)
{
	usleep(100);
	timings[id].leaving = now();
	return id * 3L;
}

__attribute__((noinline)) static long triple(int id)
{
	return id * 3L;
}

long (*volatile chosen)(int) = triple;

__attribute__((noinline, cold)) static void complain(int id)
{
	printf("rare %d\n", id);
}

__attribute__((noinline)) static long guarded(int depth)
{
	int first = call_count;
	if (!setjmp(landing))
		return call(JUMP, depth);
	note_unwound(first, jumped_at);
	usleep(2000);
	return 1;
}

__attribute__((noinline)) static void yield(void)
{
	swapcontext(&coroutines[current], scheduler);
}

__attribute__((noinline)) long work(int id, enum mode mode, int depth)
{
	timings[id].entered = now();
	switch (mode) {
	case RECURSE:
		total += depth ? call(RECURSE, depth - 1) : 0;
		break;
	case JUMP:
		total += depth ? call(JUMP, depth - 1) : 0;
		jumped_at = now();
		longjmp(landing, 1);
	case GUARD:
		total += guarded(depth);
		break;
	case YIELD:
		yield();
		break;
	case SIGNAL:
		raise(SIGUSR1);
		break;
	case TAIL:
		return finish(id);
	case INDIRECT:
		timings[id].leaving = now();
		return chosen(id);
	case RARE:
		complain(id);
		timings[id].leaving = now();
		return id * 3L;
	default:
		usleep(100);
	}
	timings[id].leaving = now();
	return id * 3L;
}

static void on_signal(int number)
{
	total += call(PLAIN, number);
}

static void coroutine(int number)
{
	for (int i = 0; i < 4; i++)
		total += (number + 1) * call(YIELD, 0);
	yield();
}

static void *resume_each(void *unused)
{
	ucontext_t here;
	scheduler = &here;
	for (current = 0; current < COROUTINES; current++)
		swapcontext(&here, &coroutines[current]);
	scheduler = NULL;
	return unused;
}

static void run_coroutines(void)
{
	static char stacks[COROUTINES][STACK_SIZE];
	for (int i = 0; i < COROUTINES; i++) {
		getcontext(&coroutines[i]);
		coroutines[i].uc_stack = (stack_t){ .ss_sp = stacks[i], .ss_size = STACK_SIZE };
		makecontext(&coroutines[i], (void (*)(void))coroutine, 1, i);
	}
	for (int round = 0; round < 4; round++)
		resume_each(NULL);
	pthread_t other; // The last calls return on another thread than they began on.
	pthread_create(&other, NULL, resume_each, NULL);
	pthread_join(other, NULL);
}

int main(void)
{
	static char signal_stack[STACK_SIZE];
	sigaltstack(&(stack_t){ .ss_sp = signal_stack, .ss_size = STACK_SIZE }, NULL);
	sigaction(SIGUSR1, &(struct sigaction){ .sa_handler = on_signal, .sa_flags = SA_ONSTACK }, NULL);
	for (int round = 0; round < 3; round++) {
		guarded(round);
		call(GUARD, round);
		call(RECURSE, 100 * round);
		for (enum mode mode = SIGNAL; mode <= RARE; mode++) {
			call(mode, 0);
			call(PLAIN, 0);
		}
		finish(MAX_CALLS - 1);
	}
	run_coroutines();
	printf("total %ld\n", total);
	return write_timings() ? 1 : 7;
}
