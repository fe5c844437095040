package ids

import "slices"

// A numbering gives names the numbers 0, 1, 2 and so on.
type numbering struct {
	names   []string // "" where a number is retired
	numbers map[string]int
}

// put reports false if the name or the number is taken.
func (n *numbering) put(number int, name string) bool {
	if _, known := n.numbers[name]; known || name == "" || number < len(n.names) && n.names[number] != "" {
		return false
	}
	if n.numbers == nil {
		n.numbers = map[string]int{}
	}
	for len(n.names) <= number {
		n.names = append(n.names, "")
	}
	n.names[number], n.numbers[name] = name, number
	return true
}

// remove frees a number, and returns the name that had it.
func (n *numbering) remove(number int) string {
	name := n.names[number]
	n.names[number] = ""
	delete(n.numbers, name)
	return name
}

// adopt makes the numbering start with the Python agent's names, and reports
// whether that changed it. Our own names keep their numbers where those are
// still free. They are not if the Python agent has run since we gave them out.
func (n *numbering) adopt(python []string, limit int) bool {
	python = python[:min(len(python), limit)]
	if len(python) <= len(n.names) && slices.Equal(python, n.names[:len(python)]) {
		return false
	}
	ours := n.names
	*n = numbering{names: make([]string, max(len(ours), len(python)))}
	for number, name := range python {
		n.put(number, name)
	}
	for number := len(python); number < len(ours); number++ {
		n.put(number, ours[number])
	}
	for _, name := range ours {
		if len(n.names) < limit {
			n.put(len(n.names), name)
		}
	}
	return true
}
