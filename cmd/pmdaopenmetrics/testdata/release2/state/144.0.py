(lp0
Vcontrol
p1
aVapp
p2
a.I00
.