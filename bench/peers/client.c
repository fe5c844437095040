/*
 * Times fetches of the benchmark's table through a pmcd.
 * Usage: client HOST METRICS INSTANCES STEP [PREFIX]
 * For each line of input it fetches once, checks that every value has grown by
 * STEP, and prints the nanoseconds that pmFetch took. With a PREFIX it looks
 * the metrics up below that name.
 */
#include <pcp/pmapi.h>

enum { DOMAIN_NUMBER = 251 };

static int metrics, instances, step;

static void fail(const char *what, const char *why)
{
	fprintf(stderr, "%s: %s\n", what, why);
	exit(1);
}

static long long nanoseconds(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return now.tv_sec * 1000000000LL + now.tv_nsec;
}

static uint64_t value_at(const pmValueSet *set, int i)
{
	pmAtomValue atom;
	int status = pmExtractValue(set->valfmt, &set->vlist[i], PM_TYPE_U64, &atom, PM_TYPE_U64);

	if (status < 0)
		fail("value", pmErrStr(status));
	return atom.ull;
}

static void check(const pmResult *result)
{
	static uint64_t fetches;

	for (int m = 0; m < metrics; m++) {
		const pmValueSet *set = result->vset[m];

		if (set->numval != instances)
			fail("metric", set->numval < 0 ? pmErrStr(set->numval) : "wrong number of values");
		/* A refused fetch may have been counted, so the first value sets the count. */
		if (m == 0)
			fetches = fetches == 0 ? value_at(set, 0) : fetches + step;
		for (int i = 0; i < instances; i++)
			if (set->vlist[i].inst != i || value_at(set, i) != (uint64_t)i * metrics + m + fetches)
				fail("metric", "wrong value");
	}
}

/* fetch asks again while the agent is starting. */
static pmResult *fetch(pmID *ids)
{
	for (;;) {
		pmResult *result;
		int status = pmFetch(metrics, ids, &result);

		if (status < 0)
			fail("fetch", pmErrStr(status));
		if (result->vset[0]->numval != PM_ERR_AGAIN)
			return result;
		pmFreeResult(result);
		usleep(1000);
	}
}

static pmID look_up(const char *prefix, int m)
{
	char name[256];
	const char *names[] = { name };
	pmID id;

	snprintf(name, sizeof(name), "%s.m%d", prefix, m);
	int status = pmLookupName(1, names, &id);
	if (status < 0)
		fail(name, pmErrStr(status));
	return id;
}

int main(int argc, char **argv)
{
	if (argc != 5 && argc != 6)
		fail("usage", "client HOST METRICS INSTANCES STEP [PREFIX]");
	metrics = atoi(argv[2]);
	instances = atoi(argv[3]);
	step = atoi(argv[4]);

	int status = pmNewContext(PM_CONTEXT_HOST, argv[1]);
	if (status < 0)
		fail(argv[1], pmErrStr(status));
	pmID ids[metrics];
	for (int m = 0; m < metrics; m++)
		ids[m] = argc == 6 ? look_up(argv[5], m) : pmID_build(DOMAIN_NUMBER, 0, m);

	while (getchar() == '\n') {
		long long start = nanoseconds();
		pmResult *result = fetch(ids);
		long long took = nanoseconds() - start;

		check(result);
		pmFreeResult(result);
		printf("%lld\n", took);
		fflush(stdout);
	}
	return 0;
}
