// Package chart names the objects that the Helm chart creates.
package chart

import (
	"cmp"

	"github.com/spf13/pflag"
)

const defaultFullname = "kerf"

// Fullname is the chart's fullnameOverride. Empty means the default.
type Fullname string

// AddFlag declares --fullname.
func (f *Fullname) AddFlag(flags *pflag.FlagSet) {
	flags.StringVar((*string)(f), "fullname", defaultFullname, "what the names of the chart's objects begin with")
}

// String is also the name of the webhook configurations.
func (f Fullname) String() string { return cmp.Or(string(f), defaultFullname) }

// Of returns the name of a part, such as "plugin".
func (f Fullname) Of(part string) string { return f.String() + "-" + part }
