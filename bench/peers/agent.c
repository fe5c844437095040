/*
 * The benchmark's agent on libpcp_pmda. bench/internal/workload defines what it
 * serves. Each workload uses the library's fastest means: a static instance
 * table unless ids must be assigned, and direct mapping unless there are more
 * metrics than one cluster holds.
 */
#include <pcp/pmapi.h>
#include <pcp/pmda.h>

enum { DOMAIN_NUMBER = 251, CLUSTER_SIZE = 1024, WORDS = 1024 };

static int metrics, instances;
static uint64_t fetches;
static uint64_t *values;
static char words[WORDS][48];
static pmdaIndom indom;

/* The instances that go through pmdaCache. */
static struct row {
	char name[16];
	uintptr_t number;
} *rows;

static void *allocate(size_t count, size_t size)
{
	void *memory = calloc(count, size);

	if (memory == NULL)
		abort();
	return memory;
}

static int read_number(pmdaMetric *metric, unsigned int inst, pmAtomValue *atom)
{
	atom->ull = values[(size_t)inst * metrics + (uintptr_t)metric->m_user] + fetches;
	return PMDA_FETCH_STATIC;
}

static int read_string(pmdaMetric *metric, unsigned int inst, pmAtomValue *atom)
{
	atom->cp = words[(values[(size_t)inst * metrics + (uintptr_t)metric->m_user] + fetches) % WORDS];
	return PMDA_FETCH_STATIC;
}

static int read_singular(pmdaMetric *metric, unsigned int inst, pmAtomValue *atom)
{
	atom->ull = (uintptr_t)metric->m_user + fetches;
	return PMDA_FETCH_STATIC;
}

static int read_cached(pmdaMetric *metric, unsigned int inst, pmAtomValue *atom)
{
	void *number;
	int status = pmdaCacheLookup(indom.it_indom, inst, NULL, &number);

	if (status < 0)
		return status;
	atom->ull = (uintptr_t)number * metrics + (uintptr_t)metric->m_user + fetches;
	return PMDA_FETCH_STATIC;
}

static int label_instance(pmInDom id, unsigned int inst, pmLabelSet **set)
{
	return pmdaAddLabels(set, "{\"number\":%u}", inst);
}

static int fetch(int n, pmID *ids, pmResult **result, pmdaExt *ext)
{
	fetches++;
	return pmdaFetch(n, ids, result, ext);
}

static void name_row(struct row *row, uintptr_t number)
{
	row->number = number;
	snprintf(row->name, sizeof row->name, "i%u", (unsigned int)number);
}

static uint32_t random_below(uint32_t limit)
{
	static uint64_t state = 1;

	state = state * 6364136223846793005u + 1442695040888963407u;
	return (state >> 32) * limit >> 32;
}

static int fetch_cached(int n, pmID *ids, pmResult **result, pmdaExt *ext)
{
	pmdaCacheOp(indom.it_indom, PMDA_CACHE_INACTIVE);
	for (int i = 0; i < instances; i++)
		pmdaCacheStore(indom.it_indom, PMDA_CACHE_ADD, rows[i].name, (void *)rows[i].number);
	return fetch(n, ids, result, ext);
}

static int fetch_churn(int n, pmID *ids, pmResult **result, pmdaExt *ext)
{
	uintptr_t oldest = (fetches + 1) * (instances < 10 ? 1 : instances / 10);

	for (int i = 0; i < instances; i++)
		if (rows[i].number < oldest)
			name_row(&rows[i], rows[i].number + instances);
	for (int i = instances - 1; i > 0; i--) {
		struct row *other = &rows[random_below(i + 1)], held = *other;

		*other = rows[i];
		rows[i] = held;
	}
	return fetch_cached(n, ids, result, ext);
}

static int fetch_keyed(int n, pmID *ids, pmResult **result, pmdaExt *ext)
{
	pmdaCacheOp(indom.it_indom, PMDA_CACHE_INACTIVE);
	for (int i = 0; i < instances; i++)
		pmdaCacheStoreKey(indom.it_indom, PMDA_CACHE_ADD, rows[i].name, 0, NULL, (void *)rows[i].number);
	return fetch(n, ids, result, ext);
}

static void make_table(void)
{
	values = allocate((size_t)metrics * instances, sizeof *values);
	for (size_t i = 0; i < (size_t)metrics * instances; i++)
		values[i] = i;
	indom.it_numinst = instances;
	indom.it_set = allocate(instances, sizeof *indom.it_set);
	for (int i = 0; i < instances; i++) {
		char name[16];

		snprintf(name, sizeof name, "i%d", i);
		indom.it_set[i] = (pmdaInstid){i, strdup(name)};
	}
	for (int k = 0; k < WORDS; k++)
		memset(words[k] + sprintf(words[k], "value-%d", k), 'x', k % 32);
}

static void make_rows(void)
{
	rows = allocate(instances, sizeof *rows);
	for (int i = 0; i < instances; i++)
		name_row(&rows[i], i);
}

static pmdaMetric *make_metrics(int strings, int singular)
{
	pmdaMetric *table = allocate(metrics, sizeof *table);

	for (uintptr_t m = 0; m < (uintptr_t)metrics; m++) {
		table[m].m_user = (void *)m;
		table[m].m_desc = (pmDesc){
			.pmid = PMDA_PMID(m / CLUSTER_SIZE, m % CLUSTER_SIZE),
			.type = strings ? PM_TYPE_STRING : PM_TYPE_U64,
			.indom = singular ? PM_INDOM_NULL : 0,
			.sem = strings ? PM_SEM_INSTANT : PM_SEM_COUNTER,
		};
	}
	return table;
}

static const char *setting(const char *name, const char *fallback)
{
	const char *text = getenv(name);

	return text != NULL ? text : fallback;
}

static int serving(const char *kind)
{
	return strcmp(setting("BENCH_WORKLOAD", "table"), kind) == 0;
}

int main(int argc, char **argv)
{
	static pmLongOptions no_long_options[] = {PMDA_OPTIONS_END};
	static pmdaOptions options = {.short_options = "d:i:l:u:", .long_options = no_long_options};
	static pmdaInterface agent;
	int singular = serving("funcs") || serving("group");
	int cached = serving("cached") || serving("churn") || serving("keyed");

	metrics = atoi(setting("BENCH_METRICS", "10"));
	instances = atoi(setting("BENCH_INSTANCES", "1000"));

	pmSetProgname(argv[0]);
	pmdaDaemon(&agent, PMDA_INTERFACE_7, "bench", DOMAIN_NUMBER, "bench.log", NULL);
	pmdaGetOptions(argc, argv, &options, &agent);
	if (options.errors)
		return 2;
	pmdaOpenLog(&agent);

	agent.version.any.fetch = serving("cached") ? fetch_cached
				: serving("churn") ? fetch_churn
				: serving("keyed") ? fetch_keyed
				: fetch;
	if (singular) {
		pmdaSetFetchCallBack(&agent, read_singular);
	} else if (cached) {
		make_rows();
		pmdaSetFetchCallBack(&agent, read_cached);
	} else {
		make_table();
		pmdaSetFetchCallBack(&agent, serving("strings") ? read_string : read_number);
	}
	if (serving("labels"))
		pmdaSetLabelCallBack(&agent, label_instance);
	pmdaSetFlags(&agent, metrics <= CLUSTER_SIZE ? PMDA_EXT_FLAG_DIRECT : PMDA_EXT_FLAG_HASHED);
	pmdaInit(&agent, singular ? NULL : &indom, !singular, make_metrics(serving("strings"), singular), metrics);

	if (cached)
		pmdaCacheOp(indom.it_indom, PMDA_CACHE_LOAD);
	pmdaConnect(&agent);
	pmdaMain(&agent);
	/* Saving only here spares every fetch the work of keeping its new ids. */
	return cached && pmdaCacheOp(indom.it_indom, PMDA_CACHE_SAVE) < 0;
}
