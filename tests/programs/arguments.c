/*
 * arguments: calls functions and passes markers with known values.
 * arguments slow: takes half a second over one order. arguments jump: leaves a call by longjmp, and then idles.
 */
#include <setjmp.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/sdt.h>
#include <unistd.h>

struct customer {
	short age;
	const char *name;
	char city[16];
};

struct order {
	long number;
	struct customer *customer;
};

struct receipt {
	long words[4];
};

int stock = -12;
static jmp_buf landing;
static volatile long sink;

__attribute__((noinline)) int serve(const char *text, int delay, struct order *order)
{
	sink = (long)text + (long)order;
	if (delay < 0)
		longjmp(landing, 1);
	usleep(delay);
	return -delay;
}

__attribute__((noinline)) struct receipt many(signed char tiny, double price, unsigned short count, long c, long d,
					      long e, long f, long g, long h, long last)
{
	return (struct receipt){ { tiny + count, (long)price, c + d + e, f + g + h + last } };
}

__attribute__((noinline)) const char *greeting(void)
{
	return sink == 1 ? "" : "hello";
}

static void pass_strings(void)
{
	static char long_text[10000], medium[301];
	size_t page = (size_t)sysconf(_SC_PAGESIZE);
	char *pages = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	munmap(pages + page, page);
	const char *texts[] = { "",
				NULL,
				pages + page,
				memcpy(pages + page - sizeof "last", "last", sizeof "last"),
				memset(medium, 'm', sizeof medium - 1),
				memset(long_text, 'x', sizeof long_text - 1),
				"=1+1 \"</script>\033[2J\n" };
	for (size_t i = 0; i < sizeof texts / sizeof *texts; i++)
		sink = serve(texts[i], (int)i, i % 2 ? NULL : &(struct order){ 5, (struct customer *)(pages + page) });
}

int main(int argc, char **argv)
{
	struct customer ada = { 36, "Ada", "London" };
	struct order order = { 4711, &ada };
	if (argc > 1 && !strcmp(argv[1], "jump")) {
		if (!setjmp(landing))
			serve("left", -1, &order);
		return usleep(1000000);
	}
	if (argc > 1)
		return !(serve("quick", 10, &order) + serve("SELECT slow", 500000, &order) +
			 serve("quick", 10, &order));
	sink = serve("first", 100, &order);
	pass_strings();
	sink = many((signed char)(-2 - argc), 2.5, (unsigned short)(65534 + argc), 3, 4, 5, 6, 7, 8, -9 * argc)
		       .words[0];
	sink = (long)greeting();
	DTRACE_PROBE4(shop, sale, ada.name, argc - 8, stock, 42);
	DTRACE_PROBE4(shop, sale, ada.city, (short)(argc * 3), stock, (unsigned char)argc);
	return 0;
}
