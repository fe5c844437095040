(lp0
Vpath:/a tag:
p1
aVpath:/b tag:new
p2
a.I01
.