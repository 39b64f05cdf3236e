/* One of the programs that churn executes. Its child outlives it, with maps that only their FORK explains. */
#include "churn.h"

CHURN_WORK(blue_work)

int main(void)
{
	churn_run(blue_work, "churn_blue", "blue_work");
	churn_in_library(1);
	churn_in_library(2);
	if (!fork())
		churn_run(blue_work, "churn_blue", "blue_work");
	return 0;
}
