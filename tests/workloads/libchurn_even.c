/* One of the libraries that churn loads in turn. */
#include "churn.h"

CHURN_WORK(even_work)
