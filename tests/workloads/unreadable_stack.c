/* Blocks below a page of its stack that userfaultfd never delivers, so that a read of that stack hangs. */
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdint.h>
#include <stdio.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
	char room[2 * 65536];
	uintptr_t size = (uintptr_t)getpagesize();
	char *page = room + (size - (uintptr_t)room % size);
	int faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC);
	struct uffdio_api api = { .api = UFFD_API };
	struct uffdio_register range = { .range = { (uintptr_t)page, size }, .mode = UFFDIO_REGISTER_MODE_MISSING };
	puts(faults < 0 || madvise(page, size, MADV_DONTNEED) || ioctl(faults, UFFDIO_API, &api) ||
			     ioctl(faults, UFFDIO_REGISTER, &range) ?
		     "refused" :
		     "ready");
	fflush(stdout);
	sleep(60);
	return 0;
}
