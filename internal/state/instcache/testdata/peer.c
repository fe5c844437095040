/*
 * peer: loads an instance cache with the C library, applies commands and saves it.
 * Usage: peer DOMAIN SERIAL [add NAME | key KEY NAME]...
 * Prints the number of entries loaded, then the result of each command.
 */
#include <pcp/pmapi.h>
#include <pcp/pmda.h>

int main(int argc, char **argv)
{
	pmInDom indom = pmInDom_build(atoi(argv[1]), atoi(argv[2]));

	printf("%d\n", pmdaCacheOp(indom, PMDA_CACHE_LOAD));
	for (int i = 3; i < argc; i += 2) {
		if (strcmp(argv[i], "key") == 0) {
			const char *key = argv[++i];
			printf("%d\n", pmdaCacheStoreKey(indom, PMDA_CACHE_ADD, argv[i + 1], strlen(key), *key ? key : NULL, NULL));
		} else {
			printf("%d\n", pmdaCacheStore(indom, PMDA_CACHE_ADD, argv[i + 1], NULL));
		}
	}
	return pmdaCacheOp(indom, PMDA_CACHE_SAVE) < 0;
}
