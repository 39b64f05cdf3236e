/* churn SECONDS: forks, execs, exits, starts threads and swaps libraries all the time, and logs what ran when. */
#include "churn.h"

#include <sys/wait.h>

enum { LEAST_ROUNDS = 16 }; // However starved it is, there is enough to judge.

CHURN_WORK(parent_work)
CHURN_WORK(forked_work)
CHURN_WORK(thread_work)

static void *run_thread(void *name)
{
	prctl(PR_SET_NAME, name);
	churn_run(thread_work, "churn", "thread_work");
	return NULL;
}

static void start_child(unsigned round)
{
	if (fork())
		return;
	churn_run(forked_work, "churn", "forked_work");
	const char *program = round % 2 ? "churn_red" : "churn_blue";
	execl(churn_neighbour(program), program, NULL);
	_exit(1);
}

int main(int argc, char **argv)
{
	unsigned long long end = churn_now() + (unsigned long long)((argc > 1 ? strtod(argv[1], NULL) : 1) * 1e9);
	prctl(PR_SET_CHILD_SUBREAPER, 1);
	for (unsigned round = 0; round < LEAST_ROUNDS || churn_now() < end; round++) {
		start_child(round);
		churn_run(parent_work, "churn", "parent_work");
		churn_in_library(round);
		pthread_t thread;
		if (pthread_create(&thread, NULL, run_thread, round % 2 ? "odd-thread" : "even-thread"))
			return 1;
		pthread_join(thread, NULL);
		for (int status; wait(&status) > 0;)
			if (status)
				return 1;
	}
	return 0;
}
