package cli

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/kerf-gpu/kerf/internal/cli/explain"
	"github.com/kerf-gpu/kerf/internal/plural"
)

func printExplanation(w io.Writer, report *explain.Report) error {
	var text strings.Builder
	several := len(report.Results) > 1 || report.Together != nil
	// Only a workload of the cluster has Pods, and the results after it are its own.
	separateObjects := several && report.Results[0].Pods == nil
	if separateObjects && slices.ContainsFunc(report.Results, func(r *explain.Result) bool { return r.Gang != nil }) {
		text.WriteString("Each alone, as one pod, claim or gang:\n\n")
	} else if separateObjects {
		text.WriteString("Each alone, as one pod or claim:\n\n")
	}
	told := map[*explain.Gang]bool{}
	for _, result := range report.Results {
		text.WriteString(cmp.Or(gangHeadline(result), headline(result)) + "\n")
		details := detailsOf(result, !several || result.Verdict != explain.Fits)
		if g := result.Gang; g != nil && !told[g] {
			details, told[g] = slices.Insert(details, 0, gangText(g)), true
		}
		if len(details) > 0 {
			text.WriteString("\n" + strings.Join(details, "\n") + "\n")
		}
	}
	output := strings.TrimRight(text.String(), "\n") + "\n"
	if separateObjects {
		output += "\n" + togetherText(report)
	}
	_, err := io.WriteString(w, strings.TrimRight(output, "\n")+"\n")
	return err
}

func objectName(result *explain.Result) string {
	return oneLine(fmt.Sprintf("%s %s/%s", result.Kind, result.Namespace, result.Name))
}

func headline(result *explain.Result) string {
	name, on := strong(objectName(result)), ""
	if result.Node != "" {
		on = " on " + oneLine(result.Node)
	}
	switch {
	case result.Pods != nil:
		return name + ": " + podCountText(result)
	case result.NodeRequested != "":
		return fmt.Sprintf("%s %s. %s\nIt does not fit on today's nodes: %s", name, caution("waits for a node that is on its way"), sentence(result.NodeRequested), sentence(result.Reason))
	case result.Verdict == explain.Failing:
		return fmt.Sprintf("%s %s%s.", name, bad("is in trouble"), on)
	case result.Verdict == explain.Allocated:
		return fmt.Sprintf("%s %s%s.", name, good("has its devices"), on)
	case result.Verdict == explain.Fits && len(result.Requests)+len(result.Holds) == 0:
		return name + " asks for no device of a DeviceClass."
	case result.Verdict == explain.Fits && len(result.Problems) > 0:
		return fmt.Sprintf("%s: the GPUs fit on %s, but %s.", name, oneLine(result.Node), bad("something else holds it up"))
	case result.Verdict == explain.Fits:
		return fmt.Sprintf("%s %s, on %s.", name, good("fits"), oneLine(result.Node))
	case result.Verdict == explain.Unknown:
		return fmt.Sprintf("%s %s: %s", name, caution("may or may not fit"), sentence(result.Reason))
	}
	return fmt.Sprintf("%s %s: %s", name, bad("does not fit"), sentence(result.Reason))
}

func podCountText(result *explain.Result) string {
	count := result.Pods
	text := fmt.Sprintf("%d wanted, %d created, ", count.Wanted, count.Created)
	if count.Starting > 0 {
		text += fmt.Sprintf("%d starting, ", count.Starting)
	}
	text += fmt.Sprintf("%d working", count.Working)
	if result.Verdict == explain.Allocated {
		return "of its pods, " + good(text) + "."
	}
	return "of its pods, " + bad(text) + "."
}

func sentence(text string) string {
	if !strings.HasSuffix(text, "?") {
		text += "."
	}
	return oneLine(text)
}

// detailsOf returns paragraphs.
func detailsOf(result *explain.Result, withSteps bool) (paragraphs []string) {
	add := func(paragraph string) {
		if paragraph != "" {
			paragraphs = append(paragraphs, paragraph)
		}
	}
	add(indented("  ", result.Problems))
	if len(result.Holds) > 0 {
		add("  It holds:\n" + holdingsText("    ", result.Holds))
	}
	if withSteps && len(result.Nodes) > 0 {
		add("  Nodes:\n" + stepsText(result.Nodes))
	}
	for _, r := range result.Requests {
		if withSteps && (len(result.Nodes) == 0 || result.Nodes[len(result.Nodes)-1].Left > 0) {
			add(requestText(r))
		}
	}
	add(indented("  ", result.Mistakes))
	if len(result.Fixes) > 0 {
		add(fixesText(result))
	}
	add(indented("  ", result.Notes))
	if len(result.Unchecked) > 0 {
		add("  " + caution("Not checked:") + "\n" + indented("  - ", result.Unchecked))
	}
	return paragraphs
}

func indented(indent string, lines []string) string {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(indent + oneLine(line) + "\n")
	}
	return text.String()
}

func requestName(claim, request string) string {
	if request == "" {
		return oneLine(claim)
	}
	return oneLine(claim + ", request " + request)
}

func requestText(r explain.Request) string {
	count := "all that match"
	if r.Count > 0 {
		count = fmt.Sprint(r.Count)
	}
	if len(r.Steps) == 0 {
		return fmt.Sprintf("  %s, wants %s of another driver's devices.\n", requestName(r.Claim, r.Name), count)
	}
	return fmt.Sprintf("  %s, wants %s:\n%s", requestName(r.Claim, r.Name), count, stepsText(r.Steps))
}

// stepsText stops at the step that leaves nothing, but for later errors.
func stepsText(steps []explain.Step) string {
	var text strings.Builder
	width, ended := len(fmt.Sprint(steps[0].Left)), false
	for _, step := range steps {
		if ended && step.Error == "" {
			continue
		}
		left := fmt.Sprintf("%*d", width, step.Left)
		if ended = step.Left == 0; ended {
			left = bad(left)
		}
		fmt.Fprintf(&text, "    %s  %s\n", left, oneLine(step.Text))
		if step.Error != "" {
			fmt.Fprintf(&text, "    %*s  %s\n", width, "", bad("error: "+oneLine(step.Error)))
		}
	}
	return text.String()
}

func fixesText(result *explain.Result) string {
	var text strings.Builder
	switch {
	case result.Verdict == explain.Fits:
		text.WriteString("  This fits too:\n")
	case len(result.Fixes) == 1:
		text.WriteString("  This would make it fit:\n")
	default:
		text.WriteString("  Any one of these would make it fit:\n")
	}
	for _, fix := range result.Fixes {
		fmt.Fprintf(&text, "  - %s %s\n", strong(oneLine(fix.Summary)), faint("(on "+oneLine(fix.Node)+")"))
		for _, change := range fix.Changes {
			line := change.Field + ": " + change.Value
			if change.Value == "" {
				line = "remove " + change.Field
			}
			if len(result.Requests) > 1 && change.Claim != "" {
				line = requestName(change.Claim, change.Request) + ": " + line
			}
			text.WriteString("      " + oneLine(line) + "\n")
		}
		text.WriteString(holdingsText("      ", fix.Move))
	}
	return text.String()
}

func holdingsText(indent string, holdings []explain.Holding) string {
	var rows [][]string
	for _, h := range holdings {
		row := []string{indent + oneLine("claim "+h.Namespace+"/"+h.Claim), oneLine(podsOf(h)), oneLine(h.Device)}
		if len(h.Share) > 0 {
			row = append(row, oneLine(h.Share.String()))
		}
		rows = append(rows, row)
	}
	var text strings.Builder
	_ = printTable(&text, rows) // A strings.Builder does not fail.
	return text.String()
}

func podsOf(h explain.Holding) string {
	if len(h.Pods) == 0 {
		return "no pod"
	}
	return "pod " + plural.FirstFew(h.Pods, 1)
}

func togetherText(report *explain.Report) string {
	t := report.Together
	switch {
	case t == nil && report.Verdict == explain.DoesNotFit:
		return "Together: not tried, as something does not fit even alone.\n"
	case t == nil:
		return ""
	case t.Verdict == explain.Fits:
		return fmt.Sprintf("Together: %s.\n", good(fmt.Sprintf("all %d fit", t.Wanted)))
	}
	text := fmt.Sprintf("Together, placed in the order given: %s.\n", bad(fmt.Sprintf("%d of %d fit", t.Placed, t.Wanted)))
	if t.Verdict == explain.Unknown {
		text = fmt.Sprintf("Together: %s.\n", caution(fmt.Sprintf("at least %d of %d fit", t.Placed, t.Wanted)))
	}
	for _, short := range t.Short {
		text += fmt.Sprintf("  %s, %d of %d left out: %s\n", objectName(report.Results[short.Index]), short.Wanted-short.Placed, short.Wanted, sentence(short.Reason))
	}
	return text
}
