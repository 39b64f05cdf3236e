/* Does a fixed amount of work in four functions, in turns: stages ROUNDS PERCENT gives `parse` PERCENT more of it. */
#include <stdlib.h>

#define STAGE(name)                                                                                                    \
	__attribute__((noinline)) unsigned long name(unsigned long steps, unsigned long value)                         \
	{                                                                                                              \
		while (steps--)                                                                                        \
			value = value * value + __LINE__;                                                              \
		return value;                                                                                          \
	}

STAGE(receive)
STAGE(parse)
STAGE(compute)
STAGE(reply)

int main(int argc, char **argv)
{
	unsigned long rounds = argc > 1 ? strtoul(argv[1], NULL, 10) : 0,
		      more = argc > 2 ? strtoul(argv[2], NULL, 10) : 0;
	volatile unsigned long value = 1;
	while (rounds--)
		value = reply(50000, compute(200000, parse(1500 * (100 + more), receive(100000, value))));
	return 0;
}
