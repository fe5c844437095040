/* A C agent that becomes PCP's user, and serves its user id as the metric 474.0.0. */
#include <pcp/pmapi.h>
#include <pcp/pmda.h>

static pmdaMetric uid = {NULL, {PMDA_PMID(0, 0), PM_TYPE_U32, PM_INDOM_NULL, PM_SEM_INSTANT}};

static int fetch(pmdaMetric *metric, unsigned int instance, pmAtomValue *value)
{
	value->ul = geteuid();
	return PMDA_FETCH_STATIC;
}

int main(void)
{
	static pmdaInterface agent;
	char *user;

	pmdaDaemon(&agent, PMDA_INTERFACE_7, "who", 474, "who.log", NULL);
	pmGetUsername(&user);
	pmSetProcessIdentity(user);
	pmdaSetFetchCallBack(&agent, fetch);
	pmdaInit(&agent, NULL, 0, &uid, 1);
	pmdaConnect(&agent);
	pmdaMain(&agent);
	return 0;
}
