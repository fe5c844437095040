# An agent on PCP's Perl binding, for the tests of run and check.
use strict;
use warnings;
use PCP::PMDA;

my $agent = PCP::PMDA->new('clock', 472);
$agent->add_metric(pmda_pmid(0, 0), PM_TYPE_U32, PM_INDOM_NULL, PM_SEM_DISCRETE,
    pmda_units(0, 1, 0, 0, PM_TIME_HOUR, 0), 'clock.day', 'length of a day', '');
$agent->set_fetch_callback(sub { return (24, 1) });
$agent->run;
