package cli

import (
	"slices"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/kerf-gpu/kerf/internal/cli/replica"
	"github.com/kerf-gpu/kerf/internal/cli/size"
	"github.com/kerf-gpu/kerf/internal/cli/size/deploy"
)

const (
	printManifests = "manifests"
	printPolicy    = "policy"
	// maxPlanName leaves room in a label's value for a node's number.
	maxPlanName    = 50
	maxGPUsPerNode = 32
)

// objectOptions are the flags with which size prints objects in place of its plan.
type objectOptions struct {
	deploy.Options
	kinds, files []string
	originals    []*appsv1.Deployment
}

func (o *objectOptions) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringSliceVar(&o.kinds, "print", nil, "`OBJECTS` to print in place of the plan: manifests, policy or manifests,policy")
	flags.StringArrayVarP(&o.files, "filename", "f", nil, "`FILE` with each service's Deployment, for the manifests, or - for standard input; may be repeated")
	flags.StringVar(&o.Name, "name", "sized", "`NAME` of the plan, in the objects' labels and the policies' names")
	flags.IntVar(&o.GPUsPerNode, "gpus-per-node", 8, "`NUMBER` of GPUs that a node has, for the policy")
	completeFlag(command, "print", choices(printManifests, printPolicy, printManifests+","+printPolicy))
	cobra.CheckErr(command.MarkFlagFilename("filename", "yaml", "yml", "json"))
}

// read checks the flags and reads the files, before any search.
func (o *objectOptions) read(command *cobra.Command) error {
	o.FixedLayout = slices.Contains(o.kinds, printPolicy)
	switch manifests := slices.Contains(o.kinds, printManifests); {
	case slices.ContainsFunc(o.kinds, func(kind string) bool { return kind != printManifests && kind != printPolicy }):
		return usagef("--print takes manifests, policy or manifests,policy")
	case manifests && len(o.files) == 0:
		return usagef("the manifests are made from your Deployments; give their file with -f")
	case !manifests && len(o.files) > 0:
		return usagef("-f is for the manifests; add --print manifests,policy")
	case len(o.Name) > maxPlanName || len(validation.IsDNS1123Label(o.Name)) > 0:
		return usagef("--name is %q; write up to %d lower-case letters, digits and hyphens", o.Name, maxPlanName)
	case o.GPUsPerNode < 1 || o.GPUsPerNode > maxGPUsPerNode:
		return usagef("--gpus-per-node must be from 1 to %d", maxGPUsPerNode)
	}
	for _, path := range o.files {
		deployments, err := replica.ReadDeployments(path, command.InOrStdin())
		if err != nil {
			return err
		}
		o.originals = append(o.originals, deployments...)
	}
	return nil
}

func (o *objectOptions) print(command *cobra.Command, format *output, plan *size.Plan) error {
	if mixed := plan.Mixed(); len(mixed) > 0 && len(o.originals) > 0 && !command.Flags().Changed("routing") {
		return usagef("the plan mixes sizes for %q, and a Service would overload the smaller ones; "+
			"give --routing even for one size each, or --routing weighted if your gateway weighs replicas", mixed[0])
	}
	var objects deploy.Output
	if o.FixedLayout {
		objects.AddPolicies(plan, o.Options)
	}
	if len(o.originals) > 0 {
		if err := objects.AddDeployments(plan, o.originals, o.Options); err != nil {
			return err
		}
	}
	list, err := objects.List()
	if err != nil {
		return err
	}
	for _, note := range objects.Notes {
		command.PrintErrln(oneLine(note))
	}
	return write(command, format, list, deploy.PrintDocuments)
}
