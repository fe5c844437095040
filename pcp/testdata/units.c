/* Shows libpcp's view of units. For each line "HEX TEXT" on standard input it
 * prints how libpcp spells HEX, a tab, and what libpcp reads TEXT as. */
#include <pcp/pmapi.h>

int main(void)
{
    char line[256], spelt[128], *text, *problem;
    while (fgets(line, sizeof line, stdin)) {
        unsigned bits = strtoul(line, &text, 16);
        double factor;
        pmUnits units;
        memcpy(&units, &bits, sizeof units);
        printf("%s\t", pmUnitsStr_r(&units, spelt, sizeof spelt));
        text[strcspn(text, "\n")] = 0;
        if (pmParseUnitsStr(text + 1, &units, &factor, &problem) < 0) {
            printf("%s\n", problem);
            continue;
        }
        memcpy(&bits, &units, sizeof bits);
        printf("%08x*%g\n", bits, factor);
    }
    return 0;
}
