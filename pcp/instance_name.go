package pcp

import "strings"

// InstanceName joins the parts of an instance's name in PCP's usual form, as in
// "cache:6379::db0".
//
// Different parts never give the same name, and no name has a space, at which
// PCP would stop comparing. To that end these bytes are written as "%XX": a
// percent sign, a space, a control character, and a colon that is at either end
// of its part or beside another colon.
func InstanceName(parts ...string) string {
	const hex = "0123456789ABCDEF"
	size := 0
	for _, part := range parts {
		size += len(part) + len("::")
	}
	var name strings.Builder
	name.Grow(size)
	for n, part := range parts {
		if n > 0 {
			name.WriteString("::")
		}
		for i := range len(part) {
			c := part[i]
			ambiguous := c == ':' && (i == 0 || i == len(part)-1 || part[i-1] == ':' || part[i+1] == ':')
			if ambiguous || c == '%' || c <= ' ' || c == 0x7f {
				name.Write([]byte{'%', hex[c>>4], hex[c&15]})
			} else {
				name.WriteByte(c)
			}
		}
	}
	return name.String()
}
