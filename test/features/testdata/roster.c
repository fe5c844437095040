/* The twin of ../roster on libpcp_pmda, which keeps its instances in pmdaCache.
 * Usage: roster -d 400 [--keyed] FILE */
#include <pcp/pmapi.h>
#include <pcp/pmda.h>

static pmdaIndom lines = {0};
static pmdaMetric length = {NULL, {PMDA_PMID(0, 0), PM_TYPE_U32, 0, PM_SEM_INSTANT}};

static int get(pmdaMetric *metric, unsigned inst, pmAtomValue *value)
{
    char *name;
    if (pmdaCacheLookup(lines.it_indom, inst, &name, NULL) != PMDA_CACHE_ACTIVE)
        return PM_ERR_INST;
    value->ul = strlen(name);
    return PMDA_FETCH_STATIC;
}

int main(int argc, char **argv)
{
    pmdaInterface agent = {0};
    char name[512];
    int keyed = strcmp(argv[argc - 2], "--keyed") == 0;
    FILE *file = fopen(argv[argc - 1], "r");

    pmdaDaemon(&agent, PMDA_INTERFACE_7, "roster", 400, "roster-c.log", NULL);
    pmdaOpenLog(&agent);
    pmdaSetFetchCallBack(&agent, get);
    pmdaInit(&agent, &lines, 1, &length, 1);
    int loaded = pmdaCacheOp(lines.it_indom, PMDA_CACHE_LOAD);
    if (!file || (loaded < 0 && loaded != -ENOENT))
        return 1;
    while (fgets(name, sizeof name, file)) {
        name[strcspn(name, "\n")] = 0;
        if (keyed)
            pmdaCacheStoreKey(lines.it_indom, PMDA_CACHE_ADD, name, strlen(name), name, NULL);
        else
            pmdaCacheStore(lines.it_indom, PMDA_CACHE_ADD, name, NULL);
    }
    pmdaCacheOp(lines.it_indom, PMDA_CACHE_SAVE);
    pmdaConnect(&agent);
    pmdaMain(&agent);
    return 0;
}
