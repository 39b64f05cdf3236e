/* One of the libraries that churn loads in turn. */
#include "churn.h"

CHURN_WORK(odd_work)
