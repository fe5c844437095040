(lp0
Vup
p1
aVrequests_total
p2
a.I00
.