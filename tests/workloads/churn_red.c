/* One of the programs that churn executes. Its child outlives it, with maps that only their FORK explains. */
#include "churn.h"

CHURN_WORK(red_work)

int main(void)
{
	churn_run(red_work, "churn_red", "red_work");
	churn_in_library(0);
	churn_in_library(1);
	if (!fork())
		churn_run(red_work, "churn_red", "red_work");
	return 0;
}
