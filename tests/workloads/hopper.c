/* hopper CALLS CPU...: moves to each CPU in turn, and calls getppid() that many times there. */
#include <sched.h>
#include <stdlib.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	for (int i = 2; i < argc; i++) {
		cpu_set_t cpus;
		CPU_ZERO(&cpus);
		CPU_SET(atoi(argv[i]), &cpus);
		if (sched_setaffinity(0, sizeof cpus, &cpus))
			return 1;
		for (int call = atoi(argv[1]); call > 0; call--)
			getppid();
	}
	return 0;
}
