package cli

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/kerf-gpu/kerf/internal/cli/doctor"
	"github.com/kerf-gpu/kerf/internal/plural"
	"github.com/kerf-gpu/kerf/internal/version"
)

func newDoctorCommand(cluster *cluster) *cobra.Command {
	command := &cobra.Command{
		Use:   "doctor",
		Short: "Find what keeps Kerf from working, and say how to fix it",
		Long: `Find what keeps Kerf from working, and say how to fix it. It only reads.

It checks versions, feature gates, CDI, the driver's root, rival plugins, Kerf's own
programs, the GPUs, ResourceSlices, DeviceClasses, and what EKS, GKE, AKS or OpenShift
still needs. The exit code is 3 for a problem, or else 1 if a check could not be made.
Warnings and notes leave it at 0.`,
		Example: `  kerf doctor
  kerf doctor --context staging -o json`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	format := addOutputFlag(command)
	command.RunE = func(command *cobra.Command, _ []string) error {
		client, err := cluster.client()
		if err != nil {
			return err
		}
		report, err := doctor.Examine(command.Context(), client, cluster.driver, version.Version)
		if err != nil {
			return err
		}
		if err := write(command, format, report, printDoctor); err != nil {
			return err
		}
		if report.Status == doctor.Problem {
			return errNo
		}
		if report.Status == doctor.Unchecked {
			return errors.New("some checks could not be made")
		}
		return nil
	}
	return command
}

func printDoctor(w io.Writer, report *doctor.Report) error {
	labels := map[doctor.Severity]string{
		doctor.OK: good("ok"), doctor.Note: faint("note"), doctor.Warning: caution("warning"), doctor.Unchecked: caution("unchecked"), doctor.Problem: bad("problem"),
	}
	var rows [][]string
	for _, check := range report.Checks {
		if check.Passed != "" {
			rows = append(rows, []string{labels[doctor.OK], check.Name, oneLine(check.Passed)})
		}
		for _, finding := range check.Findings {
			rows = append(rows, []string{labels[finding.Severity], check.Name, oneLine(finding.Seen)})
			for _, line := range findingLines(finding) {
				rows = append(rows, []string{"", "", line})
			}
		}
	}
	return printTable(w, rows)
}

// findingLines stay few however many nodes there are. JSON has them all.
func findingLines(finding doctor.Finding) (lines []string) {
	const mostDetails, mostNodes = 3, 4
	var details []string
	nodes := map[string][]string{}
	for _, node := range finding.Nodes {
		if nodes[node.Detail] == nil {
			details = append(details, node.Detail)
		}
		nodes[node.Detail] = append(nodes[node.Detail], oneLine(node.Name))
	}
	others := len(finding.Nodes)
	for _, detail := range details[:min(len(details), mostDetails)] {
		lines = append(lines, strings.TrimSuffix("on "+plural.FirstFew(nodes[detail], mostNodes)+": "+oneLine(detail), ": "))
		others -= len(nodes[detail])
	}
	if others > 0 {
		lines = append(lines, fmt.Sprintf("and %d more, which -o json lists", others))
	}
	lines = append(lines, strong("fix: ")+oneLine(finding.Remedy))
	if finding.Command != "" {
		lines = append(lines, "  $ "+oneLine(finding.Command))
	}
	return lines
}
