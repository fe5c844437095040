(lp0
Vk:v
p1
a.I01
.