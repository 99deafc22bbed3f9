package cli

import (
	"fmt"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/placement/gang"
	"github.com/kerf-gpu/kerf/internal/plural"
)

// gangHeadline is empty unless the result's verdict is its gang's.
func gangHeadline(result *explain.Result) string {
	g := result.Gang
	if g == nil || g.Verdict != result.Verdict || result.NodeRequested != "" {
		return ""
	}
	switch name := "The gang of " + strong(objectName(result)); {
	case g.Progress == explain.MakingRoom:
		return fmt.Sprintf("%s %s.", name, caution("waits while the scheduler makes room for it"))
	case g.Verdict == explain.Fits && len(result.Problems) > 0:
		return fmt.Sprintf("%s has room %s, but %s.", name, within(g.Domain), bad("something else holds it up"))
	case g.Progress == explain.Binding:
		return fmt.Sprintf("%s %s: it has room, and the scheduler is placing its members.", name, good("is about to start"))
	case g.Verdict == explain.Fits:
		return fmt.Sprintf("%s %s, %s.", name, good("fits"), within(g.Domain))
	case !strings.HasSuffix(result.Reason, ": "+g.Reason) || !strings.HasPrefix(result.Reason, "gang "):
		return ""
	case g.Verdict == explain.Unknown:
		return fmt.Sprintf("%s %s: %s", name, caution("may or may not fit"), sentence(g.Reason))
	default:
		return fmt.Sprintf("%s %s: %s", name, bad("does not fit"), sentence(g.Reason))
	}
}

func within(domain *explain.Domain) string {
	switch domain.Level {
	case "":
		return "across the cluster"
	case gang.Host:
		return "on " + oneLine(domain.Value)
	}
	return "in " + oneLine(domain.String())
}

func gangText(g *explain.Gang) string {
	line := fmt.Sprintf("Gang %s has %s placed", g.Name, plural.Count(g.Placed, "member"))
	if g.Domain != nil && g.Verdict != explain.Fits {
		line += " " + within(g.Domain)
	}
	if g.Waiting > 0 {
		line += fmt.Sprintf(" and %d waiting", g.Waiting)
	}
	if g.Waiting > 0 && g.Min > 0 {
		line += fmt.Sprintf(", and needs %d to start", g.Min)
	}
	text := indented("  ", []string{line + "."})
	if g.Shortage != nil && g.Progress == "" {
		text += fullNodesText(g.Shortage) + indented("  ", prospects(g))
	}
	return text
}

func fullNodesText(s *explain.Shortage) string {
	if len(s.Nodes) == 0 {
		return ""
	}
	var rows [][]string
	for _, n := range s.Nodes {
		reason := n.Reason
		if len(n.Holders) > 0 {
			reason += " by " + plural.FirstFew(n.Holders, 2)
		}
		rows = append(rows, []string{"    " + oneLine(n.Name), fmt.Sprint("room for ", n.Room), oneLine(reason)})
	}
	var text strings.Builder
	if s.Nearest.Level == gang.Host {
		text.WriteString("  The node that comes nearest:\n")
	} else {
		fmt.Fprintf(&text, "  Nodes that lack room in %s:\n", oneLine(s.Nearest.String()))
	}
	_ = printTable(&text, rows) // A strings.Builder does not fail.
	if s.MoreNodes > 0 {
		fmt.Fprintf(&text, "    and %d more\n", s.MoreNodes)
	}
	return text.String()
}

// prospects say whether waiting, or a wider level, would help.
func prospects(g *explain.Gang) []string {
	lines := []string{"It would not fit even if all other pods ended."}
	if domain := g.Shortage.IfEmpty; domain != nil {
		lines[0] = fmt.Sprintf("If other pods ended, it would fit %s.", within(domain))
		if taints := g.Shortage.PassingTaints; len(taints) > 0 {
			lines = append(lines, fmt.Sprintf("Devices there have the taint %s, which Kerf lifts by itself.", strings.Join(taints, " and ")))
		}
	}
	if why := g.Shortage.NoNode; why != "" {
		lines = append(lines, "No node has the devices for even one member: "+sentence(why))
	}
	if domain := g.Shortage.Wider; domain != nil {
		lines = append(lines, fmt.Sprintf("If it did not require one %s, there would be room now %s.", g.Required, within(domain)))
	}
	return lines
}
