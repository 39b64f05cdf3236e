/* Two processes pass a byte to and fro through pipes, COUNT times. Prints the nanoseconds that each hand-over took. */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
	long count = argc > 1 ? strtol(argv[1], NULL, 10) : 0;
	int there[2], back[2];
	if (count <= 0 || pipe(there) || pipe(back))
		return 2;
	pid_t child = fork();
	struct timespec start, end;
	clock_gettime(CLOCK_MONOTONIC, &start);
	for (char byte = 0; count-- > 0;) {
		if (child ? write(there[1], &byte, 1) != 1 || read(back[0], &byte, 1) != 1 :
			    read(there[0], &byte, 1) != 1 || write(back[1], &byte, 1) != 1)
			return 1;
	}
	clock_gettime(CLOCK_MONOTONIC, &end);
	double time = (double)(end.tv_sec - start.tv_sec) * 1e9 + (double)(end.tv_nsec - start.tv_nsec);
	if (child)
		printf("%.0f\n", time / 2 / strtod(argv[1], NULL));
	return child < 0;
}
