// Leaves work() by exceptions: its own, the library's and rethrown ones, past destructors and through recursion.
#include <stdexcept>
#include <unistd.h>
#include <vector>

#include "timed_calls.h"

enum Mode { PLAIN, THROW, LIBRARY, CATCH, RETHROW };

static long long thrown_at;
static long destroyed;

struct Guard {
	~Guard()
	{
		destroyed++;
	}
};

long work(int id, Mode mode, int depth);

static long call(Mode mode, int depth)
{
	int id = new_call();
	long result = work(id, mode, depth);
	timings[id].after = now();
	return result;
}

__attribute__((noinline)) long work(int id, Mode mode, int depth)
{
	timings[id].entered = now();
	Guard guard;
	if (mode == CATCH || mode == RETHROW) {
		try {
			call(THROW, depth);
		} catch (int) {
			note_unwound(id + 1, thrown_at);
			thrown_at = timings[id].leaving = now();
			if (mode == RETHROW)
				throw;
			return id * 3L; // Only the landing pad leads here.
		}
	}
	if (depth)
		call(mode, depth - 1);
	thrown_at = now();
	if (mode == THROW)
		throw id;
	if (mode == LIBRARY)
		return std::vector<long>(1).at(id + 1);
	timings[id].leaving = now();
	return id * 3L;
}

int main()
{
	long total = 0;
	for (int depth = 0; depth < 3; depth++) {
		for (Mode mode : { THROW, PLAIN, LIBRARY, CATCH, RETHROW, PLAIN }) {
			int first = call_count;
			try {
				total += call(mode, depth * 40);
			} catch (...) {
				note_unwound(first, thrown_at);
				usleep(2000);
			}
		}
	}
	printf("total %ld, destroyed %ld\n", total, destroyed);
	return write_timings() ? 1 : 7;
}
