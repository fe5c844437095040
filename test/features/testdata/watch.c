/* A long-running client on libpcp. It polls one metric, and prints its labels
 * at the start and whenever pmcd says that labels have changed. */
#include <pcp/pmapi.h>

int main(int argc, char **argv)
{
    const char *name = argv[1];
    pmID id;
    pmDesc desc;
    if (pmNewContext(PM_CONTEXT_HOST, "local:") < 0 || pmLookupName(1, &name, &id) < 0 || pmLookupDesc(id, &desc) < 0)
        return 1;
    for (int first = 1;; first = 0, usleep(10000)) {
        pmResult *result;
        pmLabelSet *sets;
        int changes = pmFetch(1, &id, &result);
        if (changes < 0)
            return 1;
        pmFreeResult(result);
        if (!first && !(changes & PMCD_LABEL_CHANGE))
            continue;
        for (int instances = 0; instances <= 1; instances++) {
            int n = instances ? pmGetInstancesLabels(desc.indom, &sets) : pmLookupLabels(id, &sets);
            if (n < 0)
                printf("%s\n", pmErrStr(n));
            for (int i = 0; i < n; i++)
                printf("%.*s\n", (int)sets[i].jsonlen, sets[i].json);
        }
        fflush(stdout);
    }
}
