(lp0
Vcode:200
p1
aVpath:C:\u005ctemp
p2
aVcity:Zürich \u6771\u4eac \U0001f642
p3
aVnote:a\u000ab\u000dc
p4
aV
p5
aVa.
p6
a.I01
.