package crosscheck

import (
	"fmt"
	"strings"

	"github.com/jacquard/jacquard/core/graph"
	"github.com/jacquard/jacquard/internal/diag/printable"
)

// Difference is the first place at which two runs part.
type Difference struct {
	// Failure is the error or the panic that stopped the second run, if one did.
	Failure string `json:"failure,omitempty"`
	// Node wrote the value that differs. In the plain graph PlainNode writes it.
	Node      string `json:"node,omitempty"`
	PlainNode string `json:"plain_node,omitempty"`
	// Phase is empty if no step had begun.
	Phase    string `json:"phase,omitempty"`
	Position int    `json:"position"`
	// Detail says by how much.
	Detail string `json:"detail,omitempty"`

	// noMemory says that Failure is a lack of memory.
	noMemory bool
	// kind is that of Node, and steps are those up to the one that differed.
	kind  string
	steps script
	// rows is the size of a decode step.
	rows int
}

// enter notes the step that is under way.
func (d *Difference) enter(st step) {
	d.Phase, d.Position, d.rows = st.phase.String(), st.position, 0
	if st.phase == graph.Decode {
		d.rows = st.rows()
	}
}

// NoMemory reports whether the second run only lacked memory, and so showed nothing of its kernels.
func (d *Difference) NoMemory() bool { return d != nil && d.noMemory }

func (d *Difference) String() string {
	where := ""
	if d.Phase != "" {
		where = fmt.Sprintf(" in %s at position %d", d.Phase, d.Position)
	}
	if d.rows > 1 {
		where += fmt.Sprintf(", in a step of %d rows", d.rows)
	}
	if d.Failure != "" {
		return fmt.Sprintf("it fails%s: %s", where, printable.Line(d.Failure))
	}
	text := fmt.Sprintf("node %s differs%s", d.Node, where)
	if d.PlainNode != d.Node {
		text = fmt.Sprintf("node %s differs from %s%s", d.Node, d.PlainNode, where)
	}
	if d.Detail != "" {
		text += ": " + d.Detail
	}
	return printable.Line(text)
}

// firstLine leaves out the stack that follows a kernel's panic.
func firstLine(err error) string {
	line, _, _ := strings.Cut(err.Error(), "\n")
	return line
}
