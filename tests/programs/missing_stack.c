/* Stays in serve(), with the page of its return address missing, until a file "done" appears. Exits 77 if it cannot. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdint.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void wait_without(uintptr_t page, size_t size)
{
	int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = { .range = { page, size }, .mode = UFFDIO_REGISTER_MODE_MISSING };
	if (ioctl(faults, UFFDIO_API, &api) || ioctl(faults, UFFDIO_REGISTER, &range))
		_exit(77);
	// NOLINTNEXTLINE(performance-no-int-to-ptr): the address was rounded down to a page.
	madvise((void *)page, size, MADV_DONTNEED);
	for (int i = 0; i < 3000; i++, usleep(10000))
		if (!access("done", F_OK))
			_exit(0);
	_exit(1);
}

__attribute__((noinline)) int serve(int stays)
{
	size_t size = (size_t)getpagesize();
	volatile char distance[1 << 17];
	distance[0] = 0;
	if (stays)
		wait_without(((uintptr_t)__builtin_dwarf_cfa() - 1) / size * size, size);
	return distance[0];
}

int main(int argc, char **argv)
{
	// The environment must not share the page that goes missing.
	volatile char distance[1 << 17];
	distance[0] = !argv;
	return serve(argc) + distance[0];
}
