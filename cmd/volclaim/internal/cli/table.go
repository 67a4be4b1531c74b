package cli

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/dustin/go-humanize"

	"github.com/volclaim/volclaim/structs"
)

// maxRows is the length beyond which a table groups rows that are alike, and
// beyond which it then only counts them.
const maxRows = 40

func writeTables(out io.Writer, r *report) error {
	w := bufio.NewWriter(out)
	writeTable(w, "VOLUME\tPLUGIN\tMODES\tSIZE\tSTATE\tWRITERS\tREADERS\tFREE WRITERS", r.Volumes, volumeKind, volumeRow)
	writeTable(w, "SNAPSHOT\tVOLUME\tSIZE\tSTATE", r.Snapshots, nil, snapshotRow)
	writeTable(w, "PLACED\tNODE\tVOLUMES", r.Placed, placedKind, placedRow)
	writeTable(w, "BLOCKED", r.Blocked, blockedKind, blockedRows)
	writeTable(w, "PROBLEMS", r.Problems, nil, func(p []problem) string { return printable(p[0].Message) })
	fmt.Fprint(w, plural(len(r.Volumes), "volume"))
	if !r.volumesOnly {
		fmt.Fprintf(w, ", %s placed, %s blocked", plural(len(r.Placed), "allocation"), humanize.Comma(int64(len(r.Blocked))))
	}
	fmt.Fprintln(w)
	return w.Flush()
}

// writeTable writes a row for each item, or in a long table for each kind of item.
func writeTable[T any](w io.Writer, header string, items []T, kind func(T) string, row func([]T) string) {
	if len(items) == 0 {
		return
	}
	var groups [][]T
	position := make(map[string]int)
	for i, item := range items {
		key := strconv.Itoa(i)
		if len(items) > maxRows && kind != nil {
			key = kind(item)
		}
		if _, seen := position[key]; !seen {
			position[key], groups = len(groups), append(groups, nil)
		}
		groups[position[key]] = append(groups[position[key]], item)
	}

	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, header)
	left := len(items)
	for _, group := range groups[:min(len(groups), maxRows)] {
		fmt.Fprintln(table, row(group))
		left -= len(group)
	}
	if left > 0 {
		fmt.Fprintf(table, "… and %s more; --json lists them all\n", humanize.Comma(int64(left)))
	}
	fmt.Fprintln(table)
	_ = table.Flush() // The caller's writer keeps the error.
}

func cells(texts ...string) string {
	for i, text := range texts {
		texts[i] = cmp.Or(printable(text), "-")
	}
	return strings.Join(texts, "\t")
}

func qualified[T ~string](namespace structs.Namespace, name T) string {
	if namespace == structs.DefaultNamespace {
		return string(name)
	}
	return string(namespace) + "/" + string(name)
}

var number = regexp.MustCompile(`\d+`)

// pattern stands for the volumes of a set of replicas.
func pattern(id structs.VolumeID) string { return number.ReplaceAllString(string(id), "*") }

func size(bytes int64) string {
	if bytes == 0 {
		return ""
	}
	return humanize.IBytes(uint64(bytes))
}

func (v *volumeReport) cells(name string, writers, readers int, free *int) string {
	modes := make([]string, len(v.Modes))
	for i, mode := range v.Modes {
		modes[i] = string(mode)
	}
	state, freeWriters := string(v.State), "unlimited"
	if v.Paused {
		state += ", paused"
	}
	if free != nil {
		freeWriters = strconv.Itoa(*free)
	}
	return cells(qualified(v.Namespace, name), string(v.Plugin), strings.Join(modes, ", "), size(cmp.Or(v.CapacityBytes, v.CapacityMinBytes)),
		state, strconv.Itoa(writers), strconv.Itoa(readers), freeWriters)
}

func volumeKind(v volumeReport) string {
	return v.cells(pattern(v.ID), 0, 0, nil) + strconv.FormatBool(v.FreeWriters == nil)
}

func volumeRow(group []volumeReport) string {
	v, name := group[0], string(group[0].ID)
	if len(group) > 1 {
		name = fmt.Sprintf("%s (%s)", pattern(v.ID), plural(len(group), "volume"))
	}
	writers, readers, free := 0, 0, v.FreeWriters
	for i, other := range group {
		writers, readers = writers+other.Writers, readers+other.Readers
		if i > 0 && free != nil {
			free = new(*free + *other.FreeWriters)
		}
	}
	return v.cells(name, writers, readers, free)
}

func snapshotRow(group []snapshotReport) string {
	s := group[0]
	return cells(qualified(s.Namespace, s.ID), string(s.Volume), size(s.SizeBytes), string(s.State))
}

// name names count allocations of o's group, of which o is the first.
func (o ownerReport) name(count int) string {
	if count == 1 {
		return qualified(o.Namespace, o.owner.String())
	}
	return fmt.Sprintf("%s.%s[*] (%s)", qualified(o.Namespace, o.Job), o.Group, plural(count, "allocation"))
}

func (p *placedReport) claims(name func(claimReport) string) string {
	texts := make([]string, len(p.Volumes))
	for i, c := range p.Volumes {
		notes := "read-write"
		if c.ReadOnly {
			notes = "read-only"
		}
		if c.state != structs.ClaimReserved {
			notes += ", " + string(c.state)
		}
		texts[i] = fmt.Sprintf("%s (%s)", name(c), notes)
	}
	return strings.Join(texts, ", ")
}

func placedKind(p placedReport) string {
	return p.name(0) + p.claims(func(c claimReport) string { return pattern(c.ID) })
}

func placedRow(group []placedReport) string {
	p, nodes := group[0], make(map[structs.NodeID]bool)
	for _, other := range group {
		nodes[other.Node] = true
	}
	where := string(p.Node)
	if len(nodes) > 1 {
		where = plural(len(nodes), "node")
	}
	return cells(p.name(len(group)), where, p.claims(func(c claimReport) string {
		if slices.ContainsFunc(group, func(other placedReport) bool { return !slices.Contains(other.Volumes, c) }) {
			return pattern(c.ID)
		}
		return string(c.ID)
	}))
}

func blockedKind(b blockedReport) string {
	kind := b.name(0)
	for _, reason := range b.Reasons {
		kind += " " + string(reason.Code) + " " + pattern(reason.Volume)
	}
	return kind
}

func blockedRows(group []blockedReport) string {
	b := group[0]
	rows := printable(b.name(len(group)))
	if len(group) > 1 {
		rows += ", such as [" + strconv.Itoa(b.Index) + "]"
	}
	for _, reason := range b.Reasons {
		rows += fmt.Sprintf("\n  %s on %s: %s", reason.Code, plural(reason.Nodes, "node"), printable(reason.Message))
	}
	return rows
}
